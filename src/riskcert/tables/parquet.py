"""A Parquet file, or a folder of them in batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from riskcert.errors import InputError
from riskcert.tables import limits
from riskcert.tables.names import listed, match_columns, quoted, refuse_patterns
from riskcert.tables.table import Table, kind_of

SUFFIXES = (".parquet", ".pq")
BATCH_CELLS = 2**20


def read_parquet(path: Path) -> Table:
    with _reading(path.name):
        scan = _scan(path, path.parent)
        limits.check_width(len(scan.collect_schema()), path.name)
        frame = scan.collect()
    if not frame.height:
        raise InputError(f"{path.name} has no rows. Give a table with data in it.")
    return Table(frame, np.arange(1, frame.height + 1), path.name, "parquet")


def read_folder(folder: Path) -> Iterator[Table]:
    """The rows of every Parquet file below `folder`, in the order of the files' names."""
    sources = sorted(
        file.relative_to(folder).as_posix()
        for file in folder.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    )
    if not sources:
        raise InputError(
            f"The folder {folder} has no .parquet files. Give a file, or a folder of Parquet files."
        )
    schema = _common_schema(folder, sources)
    batch_rows = max(BATCH_CELLS // max(len(schema), 1), 1_000)
    for source in sources:
        with _reading(source):
            scan = _scan(folder / source, folder)
            own = scan.collect_schema()
            found = match_columns(schema, own.names())
            scan = scan.select(
                pl.nth(own.names().index(found[name]))
                .cast(dtype if own[found[name]] == pl.Null else own[found[name]])
                .alias(name)
                for name, dtype in schema.items()
            )
            row = 1
            for frame in scan.collect_batches(chunk_size=batch_rows):
                yield Table(frame, np.arange(row, row + frame.height), source, "parquet", in_folder=True)
                row += frame.height


def _scan(file: Path, folder: Path) -> pl.LazyFrame:
    """The file's columns, and as text those that a partitioned folder keeps in its names (region=north)."""
    scan = pl.scan_parquet(file.absolute(), glob=False, hive_partitioning=False)
    partitions = dict(part.split("=", 1) for part in file.relative_to(folder).parts[:-1] if "=" in part)
    own = scan.collect_schema()
    return scan.with_columns(
        pl.lit(unquote(value)).alias(key) for key, value in partitions.items() if key not in own
    )


def _common_schema(folder: Path, sources: list[str]) -> dict[str, pl.DataType]:
    common: dict[str, pl.DataType] = {}
    typed_in: dict[str, str] = {}
    for source in sources:
        with _reading(source):
            schema = _scan(folder / source, folder).collect_schema()
        limits.check_width(len(schema), source)
        refuse_patterns(schema)
        common = common or dict(schema)
        found = match_columns(common, schema.names())
        lacks = [name for name in common if name not in found]
        adds = sorted(set(schema) - set(found.values()))
        if lacks or adds:
            faults = [
                f"{verb} {listed(names)}" for verb, names in (("lacks", lacks), ("adds", adds)) if names
            ]
            raise InputError(
                f"The Parquet files disagree: beside {sources[0]}, {source} {' and '.join(faults)}. "
                "Give every file the same columns, or move that file out of the folder."
            )
        for name, dtype in common.items():
            own = schema[found[name]]
            if dtype == pl.Null:
                common[name], typed_in[name] = own, source
            elif own not in (dtype, pl.Null) and kind_of(name, own) != kind_of(name, dtype):
                raise InputError(
                    f"The Parquet files disagree: column {quoted(name)} is {dtype} in "
                    f"{typed_in.get(name, sources[0])} but {own} in {source}. "
                    "Save it with one type throughout."
                )
    return common


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source} cannot be read as Parquet ({cause}). Copy or save it again.") from None
