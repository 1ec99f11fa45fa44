"""One sheet of an Excel workbook, as text cells."""

import zipfile
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from riskcert.errors import InputError
from riskcert.tables import limits
from riskcert.tables.margins import HEAD_ROWS, find_header, trim
from riskcert.tables.names import listed, match_columns, option, quoted
from riskcert.tables.options import ReadOptions
from riskcert.tables.table import Table


def read_workbook(path: Path, options: ReadOptions) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_size(sum(member.file_size for member in archive.infolist()), path.name)
        cells = _cells(fastexcel.read_excel(path), options.sheet, path.name)
    except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        raise InputError(
            f"{path.name} cannot be read as a workbook ({str(error).splitlines()[0]}). "
            "Save it again as .xlsx without a password, or as CSV."
        ) from None
    top = cells.head(HEAD_ROWS + (options.header_row or 0)).fill_null("")
    head = list(enumerate(top.rows(), 1))
    position = find_header(head, options, path.name)
    header_line, header = head[position]
    lines = np.arange(header_line + 1, cells.height + 1)
    body = Table(cells[header_line:], lines, path.name, "workbook", header_line=header_line)
    return trim(body, header, sum(any(row) for _, row in head[:position]), options)


def _cells(book: fastexcel.ExcelReader, wanted: str | None, source: str) -> pl.DataFrame:
    names = book.sheet_names
    if wanted is not None:
        if not (found := match_columns([wanted], names)):
            raise InputError(f"--sheet is {quoted(wanted)}, but the sheets of {source} are {listed(names)}.")
        names = [found[wanted]]
    sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names]
    sheets = [sheet for sheet in sheets if sheet.height and (wanted or sheet.visible == "visible")]
    if not sheets:
        return pl.DataFrame()
    if len(sheets) > 1:
        raise InputError(
            f"{source} has several sheets: {listed([sheet.name for sheet in sheets])}. "
            f"Choose one, as in {option('--sheet', sheets[0].name)}."
        )
    limits.check_width(sheets[0].width, source)
    # As text a number is rounded to nine decimals, so take its digits from a second reading.
    numbers = pl.DataFrame(book.load_sheet(sheets[0].name, header_row=None, skip_rows=0, dtypes="float"))
    return pl.DataFrame(
        pl.select(
            pl.when(text.cast(pl.Float64, strict=False) != exact).then(exact.cast(pl.String)).otherwise(text)
        ).to_series()
        for text, exact in zip(pl.DataFrame(sheets[0]).iter_columns(), numbers.iter_columns(), strict=True)
    )
