"""Writes a report as CSV, HTML or Markdown."""

from pathlib import Path

from console.errors import InputError
from console.operations.report import RunsReport
from console.store.database import Store
from console.views.markdown import write_markdown
from console.views.spreadsheet import write_leaderboard, write_misses


def write_report_files(
    report: RunsReport, csv: Path | None, html: Path | None, answers: bool, markdown: Path | None = None
) -> None:
    """With `answers`, the CSV and HTML files hold the missed questions and their replies."""
    files = [file.resolve() for file in (csv, html, markdown) if file]
    if answers and not (csv or html):
        raise InputError("--answers goes into a file. Add --csv FILE or --html FILE.")
    if len({*files, report.store.resolve()}) <= len(files):
        raise InputError("--csv, --html, --markdown and the store must be different files.")
    if files and not report.leaderboards and (csv or not report.decisions):
        raise InputError(f"{report.store} holds no runs, so there is nothing to write. Run a job first.")
    with Store(report.store, create=False) as store:
        if csv and answers:
            write_misses(csv, store, report.leaderboards)
        elif csv:
            write_leaderboard(csv, report.leaderboards, report.what_if)
        if html:
            from console.views.page import write_page  # matplotlib is slow to import.

            write_page(
                html, store, report.leaderboards, report.what_if, report.comparison, answers, report.decisions
            )
    if markdown:
        write_markdown(markdown, report)
