"""Reads a log's rows one at a time, so that a file of any size takes little memory."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from console.datasets.cells import without_nulls
from console.datasets.files import GZIP, PARQUET
from console.datasets.grids import HEADER_WITHIN_ROWS, delimiter_of, find_header, is_header
from console.datasets.limits import MAX_ROW_CHARS
from console.datasets.logs.entry import Skip
from console.datasets.logs.json_stream import json_objects
from console.datasets.logs.otel import spans_in
from console.errors import InputError
from console.text import decoded, one_line

Logged = tuple[int, dict[str, Any] | Skip]
"""A row's line, or in a parquet file its number, and its fields or why it has none."""

_HEAD_BYTES = 200_000
_PARQUET_ROWS = 256
_COLUMNS = ["messages", "input", "conversations", "conversation", "instruction", "prompt", "sent"]
_COLUMNS += ["request", "requestbody", "customid", "attributes", "spanid", "bookmarked"]
_PAGES = ("data", "observations", "requests", "spans", "logs", "rows", "records", "items", "results")
# A log may begin with a server's messages, or in the middle of a line, as `tail -c` leaves it.
# A CSV file may hold JSON too, but there its quotes are doubled.
_JSON = re.compile(r'(?:.*\n){0,20}?[\s\ufeff]*(?:\[\s*)?\{\s*"(?!")')
_STRAY_BYTES = re.compile("[\udc80-\udcff]")


class _Gzip(gzip.GzipFile):
    """A log that is still being written has no end yet, so it is read as far as it goes."""

    def __init__(self, file: IO[bytes], path: Path, warnings: list[str]) -> None:
        super().__init__(fileobj=file)
        self._warning, self._warnings = (
            f"{path}: the gzip file is cut short, so rows may be missing.",
            warnings,
        )

    def readinto(self, buffer: Any) -> int:
        try:
            data = self.read1(len(buffer))
        except EOFError:
            self._warnings.append(self._warning)
            return 0
        buffer[: len(data)] = data
        return len(data)


def stream_rows(path: Path, encoding: str | None, warnings: list[str]) -> Generator[Logged, None, None]:
    """It yields nothing for a kind of file that holds no log."""
    try:
        with ExitStack() as stack:
            file: Any = stack.enter_context(path.open("rb"))
            if file.peek(2).startswith(GZIP):
                file = stack.enter_context(io.BufferedReader(_Gzip(file, path, warnings)))
            head = file.read(_HEAD_BYTES)
            file.seek(0)
            if not head.startswith(PARQUET):
                yield from _text_rows(path, file, head, encoding, warnings)
            elif not encoding:
                yield from _parquet_rows(path, file)
    except (OSError, zlib.error, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or one_line(str(error))
        raise InputError(f"{path} cannot be read: {cause}.") from error


def _text_rows(
    path: Path, file: IO[bytes], head: bytes, encoding: str | None, warnings: list[str]
) -> Iterator[Logged]:
    marked = json.detect_encoding(head)
    name = marked if marked != "utf-8" else encoding or marked
    start = head.decode(name, "replace").replace("\r\n", "\n").replace("\r", "\n")
    if "\x00" in start[:1000]:
        return

    def mended(row: str) -> str:
        """Each row is decoded alone, since a torn one must not change how the others are read."""
        if row.isascii() or not _STRAY_BYTES.search(row):
            return row
        fix = "save it as UTF-8, or name its code page in dataset.encoding"
        told: list[str] = []
        try:
            row = decoded(row.encode(name.removesuffix("-sig"), "surrogateescape"), path, told, encoding, fix)
        except InputError:
            raise InputError(f"{path} has a row that is not readable text: {fix}.") from None
        warnings.extend(one for one in told if one not in warnings)
        return row

    text = io.TextIOWrapper(file, name, "surrogateescape")
    if _JSON.match(start):
        for line, row in json_objects(path, text, mended, warnings):
            yield from ((line, one) for one in _unwrapped(row))
    else:
        yield from _csv_rows(path, map(mended, text), delimiter_of(path, start, _COLUMNS), warnings)


def _unwrapped(row: dict[str, Any] | Skip) -> list[dict[str, Any] | Skip]:
    """The rows inside a page of an API's results, or inside a batch of spans."""
    inside: Any = None
    if isinstance(row, dict) and "resourceSpans" in row:
        inside = [None]
        with suppress(AttributeError, TypeError):
            inside = list(spans_in(row))
    elif isinstance(row, dict) and not row.keys() & {"messages", "question", "input", "conversations"}:
        inside = next((row[name] for name in _PAGES if isinstance(row.get(name), list)), None)
    if inside is None:
        return [row] if row else []
    return [one if isinstance(one, dict) else Skip.MALFORMED for one in inside]


def _csv_rows(path: Path, lines: Iterator[str], delimiter: str, warnings: list[str]) -> Iterator[Logged]:
    records = _csv_records(path, lines, delimiter, warnings)
    head = list(islice(records, HEADER_WITHIN_ROWS))
    if not (found := find_header(head, _COLUMNS)):
        return
    header_line, header = found
    for line, cells in chain(head, records):
        if line > header_line and not is_header(cells, header):
            fits = cells and not any(cells[len(header) :])
            yield line, dict(zip(header, cells, strict=False)) if fits else Skip.MALFORMED


def _csv_records(
    path: Path, lines: Iterator[str], delimiter: str, warnings: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """A row that cannot be parsed has no cells."""
    csv.field_size_limit(MAX_ROW_CHARS + 1)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            if any(map(str.strip, cells := next(reader))):
                yield line, cells
        except StopIteration:
            return
        except csv.Error as error:
            if "end of data" in str(error):
                warnings.append(f"{path}:{line}: the last row is cut short, and is left out.")
            else:
                yield line, []


def _parquet_rows(path: Path, file: IO[bytes]) -> Iterator[Logged]:
    import pyarrow
    from pyarrow import parquet

    try:
        # With a buffer, a column is read page by page, and not a whole row group at a time.
        table = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        batches = table.iter_batches(_PARQUET_ROWS, use_threads=False)
        rows = (without_nulls(row) for batch in batches for row in batch.to_pylist())
        yield from enumerate(rows, start=1)
    except pyarrow.ArrowException as error:
        raise InputError(
            f"{path} is not a whole parquet file ({one_line(str(error))}). Copy it again."
        ) from error
