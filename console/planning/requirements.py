"""Checks a job's requirements against its datasets, which name the subjects and the labels."""

import re
from collections.abc import Sequence

from console.analysis.figures import Figures
from console.analysis.requirements import Requirement
from console.graders.choosing import grader_for, labels_for
from console.planning.plan import RunPlan
from console.text import one_line

_MOST_NAMES_LISTED = 20
# A label may hold a dot, and an interval's end follows its figure as a number.
_OF_A_LABEL = re.compile(r"labels\.(?P<label>.+)\.[a-z_]+(\.\d)?")


def checked_figures(run: RunPlan, requirements: Sequence[Requirement]) -> Figures:
    """The figures that the run will have. Raises if a requirement names any other."""
    subjects = {question.subject for question in run.dataset.questions if question.subject}
    keys = {"subjects": sorted(subjects), "labels": sorted(_labels(run, requirements))}
    figures = Figures(keys)
    for one in requirements:
        group = one.figure.partition(".")[0]
        one.check_figure(figures, _what_it_has(group, keys[group]) if group in keys else "")
    return figures


def _labels(run: RunPlan, requirements: Sequence[Requirement]) -> set[str]:
    grader = run.job.dataset.grader
    sets = {labels_for(one, grader) for one in run.dataset.questions if grader_for(one, grader) == "label"}
    if () in sets:
        # The cloud's replies will give the labels, so no name can be ruled out yet.
        named = (_OF_A_LABEL.fullmatch(one.figure) for one in requirements)
        sets.add(tuple(found["label"] for found in named if found))
    return {one_line(label) for labels in sets for label in labels}


def _what_it_has(group: str, names: list[str]) -> str:
    if not names:
        return f" The questions that are asked have no {group}."
    more = ", …" if len(names) > _MOST_NAMES_LISTED else ""
    return f" The {group} of the questions that are asked: {', '.join(names[:_MOST_NAMES_LISTED])}{more}."
