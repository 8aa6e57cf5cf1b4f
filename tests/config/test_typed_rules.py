"""Rules as people type them, in a file, in a form and after `--set`."""

import pytest

from console.config.document import PATTERNS, JobDocument, Override
from console.config.editing import as_typed
from console.config.rules import PrivateSettings
from console.errors import InputError


def patterns(typed):
    return PrivateSettings(patterns=Override.parse(f"{PATTERNS}={typed}").value).patterns


@pytest.mark.parametrize("pattern", [r"ticket #\d+", r"id: \d+", r"ACME-\d{2,6}", "4711"])
def test_one_pattern_is_taken_as_it_is_typed(pattern):
    assert patterns(pattern) == patterns(f"'{pattern}'") == (pattern,)


def test_a_pattern_that_starts_like_a_list_is_refused_with_the_fix():
    with pytest.raises(InputError, match="Put each in single quotes"):
        patterns(r"[A-Z]{3}-\d+")


def test_a_form_shows_patterns_as_the_manual_writes_them():
    written = [r"ACME-\d{6}", "it's [a-z]+"]
    assert as_typed(PATTERNS, written) == r"['ACME-\d{6}', 'it''s [a-z]+']"
    assert patterns(as_typed(PATTERNS, written)) == tuple(written)


def test_a_blank_private_rule_is_not_silently_off(tmp_path):
    file = tmp_path / "job.yaml"
    file.write_text("rules:\n  private:\n    # patterns: [ACME]\n  sticky: true\n")
    with pytest.raises(InputError, match=r"job\.yaml:2: rules\.private: is blank"):
        JobDocument.load(file)
    file.write_text("rules: {private: null}\n")
    assert JobDocument.load(file).data == {"rules": {"private": None}}
