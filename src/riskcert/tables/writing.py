"""Output that is safe to open in a spreadsheet, and that replaces earlier output whole or not at all."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from riskcert.errors import InputError

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def csv_text(frame: pl.DataFrame, header: bool = True) -> str:
    """The frame as CSV, with an apostrophe before any name or text that a spreadsheet would run."""
    columns = [
        _as_text(column) if column.dtype in (pl.String, pl.Categorical, pl.Enum) else column
        for column in frame.iter_columns()
    ]
    names = pl.DataFrame([_as_text(pl.Series(frame.columns, dtype=pl.String))]).transpose()
    first_line = names.write_csv(include_header=False) if header else ""
    return first_line + pl.DataFrame(columns).write_csv(include_header=False)


def _as_text(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String)
    runs = (text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False)
    return ("'" + text).zip_with(runs, text).alias(cells.name)


@contextmanager
def atomic_file(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only if the block ends without an error."""
    with _writing(path), _draft(Path(path)) as (file, draft, final):
        yield file
        _finish(file)
        draft.replace(final)


def write_file(path: str | Path, content: str | bytes) -> None:
    with atomic_file(path) as file:
        file.write(_encoded(content))


def write_folder(folder: str | Path, files: Mapping[str, str | bytes]) -> None:
    """Write files that belong together. None is replaced until all are on disk."""
    with _writing(folder), ExitStack() as drafts:
        moves = []
        for name, content in files.items():
            file, draft, final = drafts.enter_context(_draft(Path(folder) / name))
            file.write(_encoded(content))
            _finish(file)
            moves.append((draft, final))
        with _uninterrupted():
            for draft, final in moves:
                draft.replace(final)


def _encoded(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


@contextmanager
def _draft(path: Path) -> Iterator[tuple[BinaryIO, Path, Path]]:
    """An open file beside the one that it will replace, and the paths of both. It is removed unless moved."""
    final = path.resolve()
    if final.exists() and not final.is_file():
        raise InputError(f"Cannot write {path}: it exists and is not an ordinary file. Choose another name.")
    final.parent.mkdir(parents=True, exist_ok=True)
    draft = final.with_name(f".riskcert-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file, draft, final
    finally:
        draft.unlink(missing_ok=True)


def _finish(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
    file.close()


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Make room, or choose another place."
        ) from None


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C until the block ends. Only the main thread ever receives it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received = []
    previous = signal.signal(signal.SIGINT, lambda *_: received.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if received:
            signal.raise_signal(signal.SIGINT)
