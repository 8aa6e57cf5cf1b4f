"""`cloudedge-console cache`: opens the inspector, or lists, compares, moves or deletes cached answers."""

import sys
from argparse import Namespace
from pathlib import Path

from console.cli import exits, screen
from console.cli.printing import print_parts, print_result, tell, terminal
from console.errors import InputError
from console.operations import cache
from console.planning.job_files import open_job
from console.store.catalog import looks_like_config
from console.text import counted
from console.views.cache import config_rows, deletion_warning, diff_parts, merged_text
from console.views.table import Part


def run(arguments: Namespace) -> int:
    store, as_json = arguments.db, getattr(arguments, "json", False)
    match arguments.action:
        case None:
            return screen.run(arguments, first_screen="cache")
        case "diff":
            _diff(arguments)
        case "list":
            held = cache.list_configs(store)
            table: list[Part] = [("", config_rows(held.configs))] if held.configs else []
            print_result(held, as_json, lambda: [*table, f"{counted(held.answers, 'answer')} in {store}"])
        case "import":
            imported = cache.import_answers(store, arguments.path.expanduser())
            print_result(imported, as_json, lambda: map(str, imported.files))
            for warning in imported.warnings:
                tell(warning, "WARNING")
            return exits.FAILED if imported.warnings else exits.DONE
        case "export":
            written = cache.export_answers(store, arguments.file.expanduser(), arguments.configs)
            print_result(
                written, as_json, lambda: [f"Wrote {counted(written.answers, 'answer')} to {written.file}"]
            )
            for warning in written.warnings:
                tell(warning, "WARNING")
        case "merge":
            merge = cache.merge_stores(store, [source.expanduser() for source in arguments.stores])
            print_result(
                merge, as_json, lambda: [f"{file}: {merged_text(one)}" for file, one in merge.merged]
            )
        case "delete":
            _delete(arguments)
    return exits.DONE


def _diff(arguments: Namespace) -> None:
    ids = [name for name in arguments.names if looks_like_config(name) and not Path(name).exists()]
    jobs = [Path(name) for name in arguments.names if name not in ids]
    if len(jobs) > 1 or len(arguments.names) > 2 or (len(ids) == 2 and arguments.overrides):
        raise InputError("cache diff takes a job, an id and a job, or two ids from `cache list`.")
    job = None if len(ids) == 2 else open_job(next(iter(jobs), None), arguments.overrides, arguments.db, tell)
    found = cache.diff_configs(arguments.db, job, ids)
    print_result(found, arguments.json, lambda: diff_parts(found))


def _delete(arguments: Namespace) -> None:
    chosen = cache.list_configs(arguments.db, arguments.configs)
    print_parts(terminal(sys.stderr), [("", config_rows(chosen.configs)), deletion_warning(chosen.answers)])
    if not arguments.yes and not _confirmed():
        raise InputError("nothing was deleted. Answer yes, or add --yes.")
    deleted = cache.delete_answers(chosen)
    print_result(deleted, arguments.json, lambda: [f"Deleted {counted(deleted.answers, 'answer')}."])
    for warning in deleted.warnings:
        tell(warning, "WARNING")


def _confirmed() -> bool:
    print("Delete them? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")
