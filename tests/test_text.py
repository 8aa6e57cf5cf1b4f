"""A file's text is part of the cache key, so each file must read exactly as it did in release 0.1.0."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from console.errors import InputError
from console.text import read_text

# Short and odd texts, on which a statistical guess at the encoding goes wrong.
PIECES = [
    "é",
    "Ã©",
    "x²",
    "€5",
    "“x”",
    "日本",
    "Где",
    "😀",
    "\x1b[0m",
    "±",
    "?!$",
    "a",
    " ",
    "charset=cp1252",
    "+/v8",
]
TEXTS = st.lists(
    st.sampled_from(PIECES) | st.characters(codec="utf-8", exclude_characters="\0\r`\ufeff"), max_size=8
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("text") / "file"

    def from_bytes(data, encoding=None):
        file.write_bytes(data)
        return read_text(file, warnings := [], encoding), warnings

    return from_bytes


@given(TEXTS.map("".join), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_unicode_reads_back_without_a_warning(read, text, encoding):
    assert read(text.encode(encoding)) == (text, [])


@given(TEXTS.map("".join), st.sampled_from(["utf-16-le", "utf-16-be"]))
def test_utf16_without_a_mark_is_known_by_its_first_letters(read, text, encoding):
    assert read(f"id,{text}".encode(encoding)) == (f"id,{text}", [])


@given(TEXTS.map("".join))
def test_what_is_not_utf8_is_windows_1252_with_a_warning(read, text):
    data = f"é,{text}".encode("cp1252", "ignore")
    assume("\ufffd" in data.decode(errors="replace"))
    found, (warning,) = read(data)
    assert found == data.decode("cp1252") and "Windows-1252" in warning


def test_a_mark_overrules_the_named_encoding_and_nothing_else_does(read):
    assert read("Где".encode("utf-8-sig"), "cp1251") == read("Где".encode("cp1251"), "cp1251") == ("Где", [])
    assert read("é".encode(), "cp1251") == ("Г©", [])


def test_bytes_that_fit_no_encoding_are_refused(read):
    with pytest.raises(InputError, match="not readable text at byte 2"):
        read(b"ab\x81")
