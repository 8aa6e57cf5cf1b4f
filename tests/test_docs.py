import re
import shlex

import pytest

from console.cli.arguments import parse_arguments
from console.config.document import JobDocument, Override
from console.config.resolve import resolve
from console.config.rules import RuleSettings
from console.config.serve import ServeSettings
from scripts import job_reference
from tests.guard.walk import MODELS, settable
from tests.support.workspace import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FIELDS = {
    name.partition(".")[2] for name in settable(MODELS | {"rules": RuleSettings, "serve": ServeSettings})
}
FIELDS |= {"private"}


def test_the_job_reference_is_up_to_date():
    assert job_reference.PAGE.read_text(encoding="utf-8") == job_reference.render(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_job_files_load(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    (tmp_path / "questions.csv").touch()
    (tmp_path / "requests.jsonl").touch()
    for job in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        (tmp_path / "job.yaml").write_text(job)
        assert resolve(JobDocument.load(tmp_path / "job.yaml"))


def commands_in(text):
    """Each that is whole: in a shell block, in a comment of a job file, or in backticks without a placeholder."""
    for line in re.findall(
        r"^[# ]*cloudedge-console ([^\n#]*)|`cloudedge-console ([^`]+)`", text, re.MULTILINE
    ):
        command = "".join(line).partition("   ")[0]
        if not re.search(r"[\[…]", re.sub("'.*'", "", command)):
            yield shlex.split(command)


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("configs/*.yaml"))], ids=lambda page: page.name)
def test_commands_parse_and_their_jobs_and_settings_exist(page):
    for words in commands_in(page.read_text(encoding="utf-8")):
        arguments = parse_arguments(words)
        assert all((ROOT / word).exists() for word in words if word.startswith("configs/"))
        for override in map(Override.parse, getattr(arguments, "overrides", ())):
            assert override.key.removeprefix("sweep.").partition(".")[2] in FIELDS, override


def test_links_lead_to_headings_that_exist():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text(encoding="utf-8")):
            headings = re.findall(
                r"^#+ (.+)", (page.parent / file if file else page).read_text(encoding="utf-8"), re.MULTILINE
            )
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (
                page.name,
                anchor,
            )


def test_the_check_of_commands_finds_them():
    assert ["doctor"] in commands_in((ROOT / "README.md").read_text(encoding="utf-8"))
