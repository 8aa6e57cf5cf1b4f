"""From a list of runs back to one job with a sweep: the reverse of `sweep.expand`."""

import itertools
import math
from typing import Any

from console.config.sweep import RUNS_AXIS
from console.config.yaml_text import KeyPath

Flat = dict[KeyPath, Any]
"""A run's fields, by their path."""


def flatten(data: dict[str, Any], path: KeyPath = ()) -> Flat:
    flat: Flat = {}
    for key, value in data.items():
        flat |= flatten(value, (*path, key)) if isinstance(value, dict) and value else {(*path, key): value}
    return flat


def fold(runs: list[Flat]) -> dict[str, Any]:
    """An axis for each field that varies, if the runs are every combination of those, else a list of runs."""
    paths = list({path: None for run in runs for path in run})
    values = {path: _distinct([run.get(path) for run in runs]) for path in paths}
    job = _nested({path: options[0] for path, options in values.items() if len(options) == 1})
    rows = _distinct([[run.get(path) for path in paths if len(values[path]) > 1] for run in runs])
    varying = [path for path in paths if len(values[path]) > 1]
    # The field that changes last varies slowest.
    changes_at = {
        path: next(i for i, row in enumerate(rows) if row[k] != rows[0][k]) for k, path in enumerate(varying)
    }
    axes = sorted(varying, key=changes_at.__getitem__, reverse=True)
    in_order = [[row[varying.index(path)] for path in axes] for row in rows]
    whole = math.prod(len(values[path]) for path in axes) == len(rows)
    if whole and in_order == list(map(list, itertools.product(*map(values.__getitem__, axes)))):
        sweep = {".".join(path): values[path] for path in axes}
        if not any("." in key for path in axes for key in path):
            return job | ({"sweep": sweep} if sweep else {})
    listed = [
        _nested({path: one for path, one in zip(varying, row, strict=True) if one is not None})
        for row in rows
    ]
    return job | {"sweep": {RUNS_AXIS: listed}}


def _distinct(values: list[Any]) -> list[Any]:
    """By equality, under which 1 and 1.0 are one, and lists need not be hashable."""
    return [value for place, value in enumerate(values) if values.index(value) == place]


def _nested(flat: Flat) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for path, value in flat.items():
        section = data
        for key in path[:-1]:
            section = section.setdefault(key, {})
        section[path[-1]] = value
    return data
