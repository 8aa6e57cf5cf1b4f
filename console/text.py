"""Text at the edges: read from files as people save them, and shown so that it stays text."""

import codecs
import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from console.errors import InputError

NOT_AVAILABLE = "n/a"

# UTF-32 first, because its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# C0 and C1 controls but for tab and newline, and the marks that reorder a line.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SURROGATES = re.compile("[\ud800-\udfff]")


def read_text(
    path: Path, warnings: list[str], encoding: str | None = None, fix: str = "save it as UTF-8"
) -> str:
    """The file's text with plain newlines. A guessed encoding adds a line to `warnings`."""
    try:
        data = path.read_bytes()
        named = marked_encoding(data) or encoding
        text = data.decode(named) if named else _utf8_or_western(data, path, fix, warnings)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not readable text at byte {error.start}: {fix}.") from error
    if "\x00" in text:
        raise InputError(f"{path} is a binary file. Save it as UTF-8 text.")
    return _unfenced(text.replace("\r\n", "\n").replace("\r", "\n"))


def _unfenced(text: str) -> str:
    """Blanks the code fence around text pasted from a chat, so that line numbers stay right."""
    opening = re.match(r"\s*```\w* *(?=\n)", text)
    if opening and text.rstrip().endswith("\n```"):
        return "\n" * opening[0].count("\n") + text[opening.end() :].rstrip().removesuffix("```")
    return text


def marked_encoding(start: bytes) -> str | None:
    """What a file's first four bytes say, if anything."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as ASCII letters alternating with zero bytes.
    zeros = [byte == 0 for byte in start[:4]]
    return "utf-16-le" if zeros == [False, True] * 2 else "utf-16-be" if zeros == [True, False] * 2 else None


def _utf8_or_western(data: bytes, path: Path, fix: str, warnings: list[str]) -> str:
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        text = data.decode("cp1252")
    warnings.append(f"{path} is not UTF-8 and was read as Windows-1252. If that is wrong, {fix}.")
    return text


def encodable(text: str) -> str:
    """JSON can spell half a surrogate pair, which UTF-8, and so SQLite, cannot hold."""
    if text.isascii() or not _SURROGATES.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def printable(text: str) -> str:
    """Text that cannot move the cursor, ring the bell or recolour the terminal."""
    return _CONTROLS.sub("\ufffd", encodable(text).replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def spreadsheet_cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    is_formula = isinstance(value, str) and re.match(r"[\t\r]|\s*[-=+@]", value)
    return "" if value is None else f"'{value}" if is_formula else str(value)


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def estimated_tokens(text_bytes: int) -> int:
    """About right for English, where there is no tokenizer to ask."""
    return -(-text_bytes // 4)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float | None, digits: int = 1) -> str:
    return NOT_AVAILABLE if share is None else f"{share:.{digits}%}"


def rate(per_s: float | None) -> str:
    return NOT_AVAILABLE if per_s is None else f"{per_s:,.1f}"


def dollars(usd: float | None, estimated: bool = False) -> str:
    if usd is None:
        return NOT_AVAILABLE
    if usd and estimated:
        return f"~{dollars(usd)}"
    if 0 < usd < 0.0001:
        return "<$0.0001"
    return f"${usd:.4f}" if 0 < usd < 1 else f"${usd:,.2f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOT_AVAILABLE
    if seconds < 0.01:
        return f"{seconds * 1000:.1f} ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def size(count_bytes: int | None) -> str:
    if count_bytes is None:
        return NOT_AVAILABLE
    return f"{count_bytes / 2**30:.1f} GiB" if count_bytes >= 2**30 else f"{count_bytes / 2**20:.0f} MiB"
