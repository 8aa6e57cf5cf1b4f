"""`cloudedge-console cache diff`: cached configs against a job's settings, or against each other."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.text import Text

from console.cli import exits, printing
from console.cli.cache import described
from console.config.diff import FieldDiff, differences, distance, overrides_to_match, shown
from console.config.document import JobDocument, Override
from console.config.resolve import resolve
from console.errors import InputError
from console.run.opening import open_job
from console.store.catalog import CachedConfig, cached_configs, find_config, looks_like_config
from console.store.database import Store
from console.store.weights import identify
from console.text import counted, printable

_NEAREST = 3


@dataclass(frozen=True)
class _Comparison:
    config: CachedConfig
    against: str
    """A side of the job, or another config's id."""
    differing: list[FieldDiff]
    overrides: list[Override] | None = None


def run(arguments: Namespace) -> int:
    ids = [name for name in arguments.names if looks_like_config(name) and not Path(name).exists()]
    jobs = [Path(name) for name in arguments.names if name not in ids]
    if len(jobs) > 1 or len(arguments.names) > 2 or (len(ids) == 2 and arguments.overrides):
        raise InputError("cache diff takes a job, an id and a job, or two ids from `cache list`.")
    job = (
        None
        if len(ids) == 2
        else open_job(next(iter(jobs), None), arguments.overrides, arguments.db, printing.tell)
    )
    with Store(arguments.db, create=False) as store:
        held = cached_configs(store)
        chosen = [find_config(held, name) for name in ids]
        if job is None:
            first, second = chosen
            found = [
                _Comparison(first, second.identity.short_key, differences(first.identity, second.identity))
            ]
        else:
            found = list(_against_job(store, job, chosen or held))
    if arguments.json:
        print(json.dumps({"comparisons": list(map(_as_json, found))}, indent=2))
    else:
        _print(printing.terminal(sys.stdout), found)
    return exits.DONE


def _against_job(store: Store, document: JobDocument, configs: list[CachedConfig]) -> Iterator[_Comparison]:
    sides = {
        (side, identity.key): (identity, settings)
        for spec in resolve(document)
        for side, settings in spec.job.sides.items()
        if (identity := identify(store, settings))
    }
    for (side, _), (identity, settings) in sides.items():
        ranked = sorted(configs, key=lambda config: (*distance(config.identity, identity), -config.answers))
        same_model = [config for config in ranked if not distance(config.identity, identity)[0]]
        for config in same_model[:_NEAREST] or ranked[:1]:
            overrides = overrides_to_match(side, config.identity, identity, settings)
            yield _Comparison(config, side, differences(config.identity, identity), overrides)


def _as_json(found: _Comparison) -> dict[str, object]:
    return {
        "config": described(found.config),
        "against": found.against,
        "fields": {row.name: {"cached": row.cached, "yours": row.current} for row in found.differing},
        "set": None if found.overrides is None else [override.argument for override in found.overrides],
    }


def _print(out: Console, comparisons: list[_Comparison]) -> None:
    if not comparisons:
        printing.say(out, "Nothing is cached yet.")
    for found in comparisons:
        identity = found.config.identity
        verdict = f"differs in {counted(len(found.differing), 'field')}" if found.differing else "the same"
        held = counted(found.config.answers, "imported answer" if identity.imported else "answer")
        title = (
            f"{identity.short_key} ({identity.fields['model']}, {held}) against {found.against}: {verdict}"
        )
        out.print(Text(printable(title), "bold"), soft_wrap=True)
        for row in found.differing:
            values = (f"- {shown(row.cached)}", "red"), "  ", (f"+ {shown(row.current)}", "green")
            out.print(Text.assemble(f"  {printable(row.name)}: ", *values), soft_wrap=True)
        if found.overrides:
            printing.say(out, f"  To use them: {' '.join(map(str, found.overrides))}")
