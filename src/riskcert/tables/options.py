"""The choices that settle an ambiguous file."""

from dataclasses import dataclass

from riskcert.errors import InputError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of the same name. None leaves the choice to the file."""

    encoding: str = "utf-8"
    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    header_row: int | None = None
    skip_footer: int | None = None
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(separator.encode()) != 1 or separator in '"\r\n':
                raise InputError(
                    f"--separator is {self.separator!r}; give one character such as ';', or tab."
                )
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}; give '.' or ','.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"--date-order is {self.date_order!r}; give dmy, mdy or ymd.")
        if self.header_row is not None and self.header_row < 1:
            raise InputError(f"--header-row is {self.header_row}; the file's first line is 1.")
        if self.skip_footer is not None and self.skip_footer < 0:
            raise InputError(f"--skip-footer is {self.skip_footer}; give a number of rows, 0 or more.")
