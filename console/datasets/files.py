"""Reads any dataset file into rows. The format is told from the content, not the file's name."""

import datetime
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from console.datasets.grids import Record, csv_rows, grid_rows, has_header
from console.datasets.json_rows import JSON_START, json_rows
from console.datasets.limits import check_bytes, check_row, check_rows
from console.datasets.rows import Row, column_key
from console.errors import InputError
from console.text import one_line, read_text

_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_rows(path: Path, question_names: list[str], encoding: str | None, warnings: list[str]) -> list[Row]:
    """Every row that holds anything. A header is known by holding one of `question_names`."""
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        check_bytes(path, path.stat().st_size)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if magic == _OLD_EXCEL:
        raise InputError(f"{path} is an old or password-protected Excel file. Save it as .xlsx or CSV.")
    if magic in (_PARQUET, _ZIP):
        if encoding:
            raise InputError(f"{path} is not a text file, so dataset.encoding does not apply. Remove it.")
        rows = _parquet_rows(path) if magic == _PARQUET else _workbook_rows(path, question_names, warnings)
    else:
        text = read_text(
            path, warnings, encoding, "save it as UTF-8, or name its code page in dataset.encoding"
        )
        if text.startswith("version https://git-lfs"):
            raise InputError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
        is_json = JSON_START.match(text)
        rows = json_rows(path, text) if is_json else csv_rows(path, text, question_names, warnings)
    if not rows:
        reason = f"{path} holds no questions"
        raise InputError(f"{reason}. It needs rows with a question and an answer.").with_reason(reason)
    for row in rows:
        check_row(path, row.line, sum(map(len, map(str, row.cells.values()))))
    return rows


def _parquet_rows(path: Path) -> list[Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(path)
        check_rows(path, file.metadata.num_rows)
        check_bytes(path, sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
        table = file.read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is not a whole parquet file ({one_line(str(error))}). Copy it again."
        ) from error
    records = table.rename_columns([column_key(name) for name in table.column_names]).to_pylist()
    rows = (Row(path, number, cells) for number, cells in enumerate(records, start=1))
    return [row for row in rows if any(value not in (None, "") for value in row.cells.values())]


def _workbook_rows(path: Path, question_names: list[str], warnings: list[str]) -> list[Row]:
    """Of the first sheet that has a header, or else the first that holds anything."""
    from openpyxl import load_workbook

    try:
        # A file object, since openpyxl judges a path by its suffix.
        with path.open("rb") as file:
            check_bytes(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
            book = load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: records for sheet in book.worksheets if (records := list(_records(sheet)))}
    except InputError:
        raise
    except Exception as error:  # From zipfile, the XML parser and openpyxl alike.
        raise InputError(
            f"{path} is a zip archive, but no readable .xlsx. Unpack it, or save it again."
        ) from error
    if not sheets:
        return []
    title = next((name for name in sheets if has_header(sheets[name], question_names)), next(iter(sheets)))
    if others := [name for name in sheets if name != title]:
        warnings.append(f"{path}: only the sheet {title} is read, not {', '.join(others)}.")
    return grid_rows(path, sheets[title], question_names)


def _records(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs state a size that is too small.
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        values = [_shown(cell) for cell in cells]
        if any(value != "" for value in values):
            yield line, values


def _shown(cell: Any) -> Any:
    """Text as the sheet shows it. A date stays one, since Excel makes them of answers such as 1/2."""
    value = cell.value
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value * 100:.13g}%" if "%" in cell.number_format else f"{value:.15g}"
    return "" if value is None else str(value)
