import re

import pytest

from console.config.document import JobDocument
from console.config.resolve import resolve
from scripts import job_reference
from tests.support.workspace import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_job_reference_is_up_to_date():
    assert job_reference.PAGE.read_text(encoding="utf-8") == job_reference.render(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_job_files_load(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    (tmp_path / "questions.csv").touch()
    for job in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        (tmp_path / "job.yaml").write_text(job)
        assert resolve(JobDocument.load(tmp_path / "job.yaml"))
