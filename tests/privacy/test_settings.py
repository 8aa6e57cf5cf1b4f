"""Each setting under `rules.private` has an effect, or is refused when the job is read."""

import json
import subprocess
import sys

import pytest

from console.config.document import JobDocument
from console.config.resolve import resolve
from console.errors import SettingError
from console.privacy.create import detector_for


@pytest.fixture
def detector(tmp_path):
    def read(**private):
        job = {
            "dataset": {"path": "starter"},
            "edge": {"backend": "api", "model": "small", "base_url": "http://127.0.0.1:9/v1"},
            "router": {"name": "edge-only"},
            "rules": {"private": private},
        }
        (tmp_path / "job.yaml").write_text(json.dumps(job))
        return detector_for(resolve(JobDocument.load(tmp_path / "job.yaml"))[0].job.rules)

    return read


def test_detect_chooses_the_kinds_and_a_mark_always_counts(detector):
    found = detector(detect=["Email"]).kinds_in("4111111111111111 a@example.com [private iban]")
    assert found == {"email", "iban"}


def test_patterns_read_the_text_as_written_and_in_its_plain_form(detector):
    own = detector(detect=[], patterns=[r"ACME-\d{6}", r"CORP\\\w+", r"^Сокол$", "private|card"])
    texts = [
        "see ACME–１２３４５６.",
        "?id=ACME%2D123456",
        r"CORP\tom",
        "Сокол",
        "[private card]",
        "не Сокол",
    ]
    mark = "[private pattern]"
    assert own.masked(texts) == [f"see {mark}.", f"?id={mark}", mark, mark, *texts[-2:]]
    assert own.kinds_in({"\ud800 ACME-123456": 1}) == {"pattern"}


def test_phone_regions_chooses_the_national_forms(detector):
    text, mark = "415-555-2671, 020 7946 0958, 06.12.34.56.78, +44 20 7946 0958", "[private phone]"
    assert detector(phone_regions=["gb", "FR"]).masked(text) == f"415-555-2671, {mark}, {mark}, {mark}"
    assert detector(phone_regions=[]).masked(text) == text.replace("+44 20 7946 0958", mark)
    assert detector().masked(text) == f"{mark}, 020 7946 0958, 06.12.34.56.78, {mark}"
    assert not detector(phone_regions=["DE"]).kinds_in("On 03.04.2024, p was 0.0301234.")


def test_allow_frees_those_values_and_no_others(detector):
    allowing = detector(allow=["help@acme.com", "415-555-2671", "ACME-000000"], patterns=[r"ACME-\d{6}"])
    free = [
        "Ask Help@acme.com or (415) 555 2671.",
        '["a\\nhelp@acme.com"]',
        "?to=%20help%40acme.com",
        "ACME-000000",
    ]
    assert (allowing.kinds_in(free), allowing.masked(free)) == (set(), free)
    for other in ("self.help@acme.com", "help@acme.com.au", "415-555-2672", "ACME-000001"):
        assert allowing.kinds_in([free, other]), other


@pytest.mark.parametrize(
    ("private", "field", "words"),
    [
        ({"patterns": ["ok", "a(b"]}, ".patterns", "'a(b' is not a pattern that RE2 can run (missing )"),
        ({"patterns": ["a(?=b)"]}, ".patterns", "no look-around"),
        ({"patterns": ["(?<!a)b"]}, ".patterns", "no look-around"),
        ({"patterns": [r"(a)\1"]}, ".patterns", "no back-references"),
        ({"patterns": [""]}, ".patterns", "matches the empty text"),
        ({"patterns": [r"\d*"]}, ".patterns", "matches the empty text"),
        ({"patterns": [r"\b"]}, ".patterns", "matches the empty text"),
        ({"patterns": ["\bACME"]}, ".patterns", "Use single quotes"),
        ({"detect": ["names"]}, ".detect", "Choose from card, iban"),
        ({"detect": []}, "", "would look for nothing"),
        ({"phone_regions": ["UK"]}, ".phone_regions", "such as US, GB"),
        ({"phone_regions": ["GB"], "detect": ["card"]}, "", "no effect unless detect has phone"),
        ({"allow": [4155552671]}, ".allow", "Put it in quotes"),
    ],
)
def test_refusals_name_the_cause_and_the_fix(detector, capfd, private, field, words):
    with pytest.raises(SettingError) as refusal:
        detector(**private)
    assert refusal.value.field == f"rules.private{field}"
    assert words in refusal.value.reason
    assert capfd.readouterr().err == ""


def test_reading_the_settings_loads_none_of_the_libraries():
    code = (
        "import sys, console.privacy.create as create; create.RuleSettings(private=True);"
        "print({'re2', 'phonenumbers', 'stdnum'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
