"""Reads any dataset file into rows. The format is told from the content, not the file's name."""

import gzip
import io
import zlib
from pathlib import Path

from console.datasets import limits
from console.datasets.grids import csv_rows
from console.datasets.json_rows import JSON_START, json_rows
from console.datasets.limits import check_bytes, check_row, check_rows
from console.datasets.rows import Row, column_key
from console.datasets.sheets import workbook_rows
from console.errors import InputError
from console.text import decoded, one_line, size

PARQUET, _ZIP, _OLD_EXCEL, GZIP = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b"
# xz, Zstandard, bzip2 and 7-Zip.
_OTHER_ARCHIVES = (b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh91AY", b"7z\xbc\xaf")


def read_rows(path: Path, question_names: list[str], encoding: str | None, warnings: list[str]) -> list[Row]:
    """Every row that holds anything. A header is known by holding one of `question_names`."""
    rows = _rows(path, question_names, encoding, warnings)
    if not rows:
        reason = f"{path} holds no questions"
        raise InputError(f"{reason}. It needs rows with a question and an answer.").with_reason(reason)
    for row in rows:
        check_row(path, row.line, sum(map(len, map(str, row.cells.values()))))
    return rows


def _rows(path: Path, question_names: list[str], encoding: str | None, warnings: list[str]) -> list[Row]:
    data = _contents(path)
    if data.startswith(_OLD_EXCEL):
        raise InputError(f"{path} is an old or password-protected Excel file. Save it as .xlsx or CSV.")
    if data.startswith(_OTHER_ARCHIVES) or data[257:263] in (b"ustar\x00", b"ustar "):
        raise InputError(f"{path} is an archive, and only a single file in gzip is read. Unpack it.")
    if data.startswith((PARQUET, _ZIP)):
        if encoding:
            raise InputError(f"{path} is not a text file, so dataset.encoding does not apply. Remove it.")
        is_parquet = data.startswith(PARQUET)
        return (
            _parquet_rows(path, data) if is_parquet else workbook_rows(path, data, question_names, warnings)
        )
    text = decoded(
        data, path, warnings, encoding, "save it as UTF-8, or name its code page in dataset.encoding"
    )
    del data  # It may be a gigabyte.
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    return json_rows(path, text) if JSON_START.match(text) else csv_rows(path, text, question_names, warnings)


def _contents(path: Path) -> bytes:
    try:
        check_bytes(path, path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    return _unpacked(path, data) if data.startswith(GZIP) else data


def _unpacked(path: Path, data: bytes) -> bytes:
    try:
        with gzip.open(io.BytesIO(data)) as file:
            # Seeking unpacks without keeping anything, so a file that is too large takes no memory.
            if file.seek(limits.MAX_BYTES + 1) > limits.MAX_BYTES:
                raise InputError(
                    f"{path} unpacks to over {size(limits.MAX_BYTES)}, which is the limit. Save a sample of it."
                )
            file.seek(0)
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} is not a whole gzip file ({one_line(str(error))}). Copy it again."
        ) from error


def _parquet_rows(path: Path, data: bytes) -> list[Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pyarrow.BufferReader(data))
        check_rows(path, file.metadata.num_rows)
        check_bytes(path, sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
        table = file.read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is not a whole parquet file ({one_line(str(error))}). Copy it again."
        ) from error
    written = {column_key(name): name for name in table.column_names}
    records = table.rename_columns([column_key(name) for name in table.column_names]).to_pylist()
    rows = (Row(path, number, cells, written=written) for number, cells in enumerate(records, start=1))
    return [row for row in rows if any(value not in (None, "") for value in row.cells.values())]
