"""Whatever a release offered still imports under its old name, and takes its old arguments."""

import importlib
import inspect
import json
import pickle
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest

from console.compat.names import MOVED_MODULES
from scripts.record_names import parameters_of

RECORDED = {
    f"{file.stem}-{module}": (module, names)
    for file in sorted(Path(__file__).with_name("releases").glob("*.json"))
    for module, names in json.loads(file.read_text()).items()
}


def signature(parameters):
    return inspect.signature(eval(f"lambda {parameters.removeprefix('async ')[1:-1]}: None"))


def refused_call(old, new):
    """Why a call that fitted the old parameters would not fit the new ones, if there is such a call."""
    if new is None or old.startswith("async") != new.startswith("async"):
        return f"it was {old}, and is {new}"
    before, now = signature(old).parameters.values(), signature(new)
    positional = [one.name for one in before if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    named = [one for one in before if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    unnamed = [one.name for one in before if one.kind == one.POSITIONAL_ONLY]
    keyword_only = {one.name: None for one in named if one.kind == one.KEYWORD_ONLY}
    try:
        bound = now.bind(*positional, **keyword_only).arguments
        now.bind(*unnamed, **{one.name: None for one in named})
        now.bind(*unnamed, **{one.name: None for one in named if one.default is one.empty})
    except TypeError as error:
        return f"it was {old}, and is {new}: {error}"
    return None if all(bound.get(name) == name for name in positional) else f"{old} is reordered as {new}"


@pytest.mark.parametrize("key", RECORDED)
def test_every_name_imports_and_takes_its_old_arguments(key):
    module_name, names = RECORDED[key]
    module, broken = importlib.import_module(module_name), {}
    for name, old in names.items():
        try:
            value = reduce(getattr, name.split("."), module)
        except AttributeError:
            broken[name] = "it is gone"
        else:
            broken[name] = old and refused_call(old, parameters_of(value))
    assert {name: why for name, why in broken.items() if why} == {}


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        ("(job, store=..., limit=...)", True),
        ("(job, store)", False),
        ("(job, path=...)", False),
        ("(store=..., job=...)", False),
        ("(job, store=..., *, limit)", False),
        ("async (job, store=...)", False),
    ],
)
def test_the_check_notices_a_changed_signature(new, fits):
    assert (refused_call("(job, store=...)", new) is None) == fits


@pytest.mark.parametrize(("old", "new"), MOVED_MODULES.items())
def test_an_old_path_gives_the_same_module_so_that_patching_works(old, new):
    assert importlib.import_module(f"console.{old}") is importlib.import_module(f"console.{new}")


def test_a_pickle_of_a_moved_and_renamed_class_loads():
    from console.tuning.report import TuningReport

    assert pickle.loads(b"cconsole.analysis.tuned\nTuned\n.") is TuningReport


def test_each_way_of_importing_works_in_a_fresh_program_and_adapters_load_only_on_use():
    program = """
import sys
import console.cli.batch
assert not [name for name in sys.modules if name.startswith("console.compat.v0_1")]
import console.report.board
from console.run import tables
from console.run.tuning import *
assert console.report.board.Board.__name__ == "Leaderboard"
assert tables.Rows and Subject and subject_of
assert not hasattr(tables, "nonsense")
assert "textual" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
