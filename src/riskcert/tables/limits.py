"""The stated limits on input."""

from riskcert.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
MAX_COLUMNS = 10_000
MAX_SPARSE_COLUMNS = 50_000_000
MAX_LEVELS = 100_000
MAX_CLASSES = 1_000
MAX_MAGNITUDE = 1e300  # leaves room to sum a pilot's values without overflow
MIN_ROWS = 6


def check_size(size: int, source: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{source} holds more than {MAX_FILE_BYTES / 2**30:g} GiB, the limit for one file. "
            "Save the table as Parquet files in a folder and give the folder, which is read in batches."
        )


def check_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. "
            "Give wider data as an svmlight file, or to the estimators as a matrix."
        )
