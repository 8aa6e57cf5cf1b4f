"""`cloudedge-console cache`: opens the inspector, or lists, compares, moves or deletes cached answers."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from console.cli import exits, printing
from console.errors import InputError
from console.files import require_new
from console.run import moving
from console.run.tables import Rows, when
from console.store import transfer
from console.store.catalog import CachedConfig, cached_configs, find_config
from console.store.database import Store
from console.text import counted


def run(arguments: Namespace) -> int:
    if arguments.action is None:
        from console.cli import screen

        return screen.run(arguments, first_screen="cache")
    if arguments.action == "diff":
        from console.cli import cache_diff

        return cache_diff.run(arguments)
    actions = {"list": _list, "import": _import, "export": _export, "merge": _merge, "delete": _delete}
    return actions[arguments.action](arguments)


def described(config: CachedConfig) -> dict[str, Any]:
    identity = config.identity
    own = {"answers": config.answers, "newest_at": config.newest_at, "imported": identity.imported}
    return {"id": identity.short_key, **own, "identity": identity.fields}


def _report(arguments: Namespace, data: dict[str, Any], *lines: str) -> None:
    if arguments.json:
        print(json.dumps(data, indent=2))
    for line in () if arguments.json else lines:
        printing.say(printing.terminal(sys.stdout), line)


def _table(configs: list[CachedConfig]) -> Rows:
    rows = [
        [
            config.identity.short_key,
            *(str(config.identity.fields[name]) for name in ("model", "backend")),
            f"{config.answers:,}",
            when(config.newest_at),
            config.identity.other_settings,
        ]
        for config in configs
    ]
    return Rows(["id", "model", "backend", ">answers", "newest", "settings"], rows)


def _list(arguments: Namespace) -> int:
    with Store(arguments.db, create=False) as store:
        configs = sorted(cached_configs(store), key=lambda config: -config.newest_at)
    if configs and not arguments.json:
        printing.print_table(printing.terminal(sys.stdout), "", _table(configs))
    total = f"{counted(sum(config.answers for config in configs), 'answer')} in {arguments.db}"
    _report(arguments, {"store": str(arguments.db), "configs": list(map(described, configs))}, total)
    return exits.DONE


def _import(arguments: Namespace) -> int:
    results = moving.import_caches(arguments.db, arguments.path.expanduser())
    problems = [problem for result in results for problem in result.problems]
    configs = sorted({name for result in results for name in result.penalties})
    totals = {
        name: sum(getattr(one, name) for one in results) for name in ("added", "already_held", "unreadable")
    }
    _report(arguments, totals | {"configs": configs, "warnings": problems}, *map(str, results))
    for problem in problems:
        printing.say(printing.terminal(sys.stderr), problem, "WARNING")
    return exits.FAILED if problems else exits.DONE


def _export(arguments: Namespace) -> int:
    require_new(file := arguments.file.expanduser())
    with Store(arguments.db, create=False) as store:
        if not (held := cached_configs(store)):
            raise InputError(f"{arguments.db} holds no answers, so there is nothing to export.")
        chosen = [find_config(held, name) for name in dict.fromkeys(arguments.configs)]
        count = moving.export(store, chosen, file)
    _report(arguments, {"file": str(file), "answers": count}, f"Wrote {counted(count, 'answer')} to {file}")
    return exits.DONE


def _merge(arguments: Namespace) -> int:
    sources = [source.expanduser() for source in arguments.stores]
    if missing := next((source for source in sources if not source.is_file()), None):
        raise InputError(f"{missing} is not a file. Name the stores to take answers from.")
    results, lines = [], []
    with Store(arguments.db) as store:
        for source in sources:
            merged = transfer.merge(store, source)
            results.append({"store": str(source)} | asdict(merged))
            lines.append(f"{source}: {moving.merged_text(merged)}")
    _report(arguments, {"merged": results}, *lines)
    return exits.DONE


def _delete(arguments: Namespace) -> int:
    err = printing.terminal(sys.stderr)
    with Store(arguments.db, create=False) as store:
        held = cached_configs(store)
        chosen = list({(config := find_config(held, name)).id: config for name in arguments.configs}.values())
        count = sum(config.answers for config in chosen)
        printing.print_table(err, "", _table(chosen))
        printing.say(err, moving.deletion_warning(count))
        if not arguments.yes and not _confirmed():
            raise InputError("nothing was deleted. Answer yes, or add --yes.")
        transfer.delete_configs(store, [config.id for config in chosen])
    _report(
        arguments,
        {"deleted": count, "configs": list(map(described, chosen))},
        f"Deleted {counted(count, 'answer')}.",
    )
    return exits.DONE


def _confirmed() -> bool:
    print("Delete them? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")
