"""Datasets in each format."""

import io
import json

import pyarrow
from openpyxl import Workbook
from pyarrow import parquet


def parquet_bytes(rows):
    parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def xlsx_bytes(*sheets):
    """A cell may be a pair of a value and its number format."""
    book = Workbook()
    book.remove(book.active)
    for number, rows in enumerate(sheets, start=1):
        sheet = book.create_sheet(str(number))
        for line, row in enumerate(rows, start=1):
            for column, given in enumerate(row, start=1):
                value, style = given if isinstance(given, tuple) else (given, None)
                cell = sheet.cell(line, column, value)
                cell.number_format = style or cell.number_format
    book.save(file := io.BytesIO())
    return file.getvalue()


def jsonl(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
