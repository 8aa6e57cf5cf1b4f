"""Keeps usable the answers that release 0.1.0 stored for a folder of which it hashed only some files.

They are copied to the identity that covers every file. The copies travel with a merge, and they record which
files the answers were taken to come from, so that a later change to those files is a miss.
"""

import json
from pathlib import Path
from typing import NamedTuple

from console.config.identity import Identity
from console.store.answers import config_id, same_contents
from console.store.database import Store

_LOADED_BY_DEFAULT = (".safetensors", ".bin", ".pt")
_CAN_LOAD_OTHER_FILES = ("engine_args", "trust_remote_code")
_CONFIG = "(SELECT id FROM configs WHERE key = ?{})"
_COPY = """copy.prompt_id = old.prompt_id AND copy.created_at = old.created_at AND copy.text = old.text
    AND copy.latency_s = old.latency_s"""
_NOT_COPIED = f"""FROM answers AS old WHERE old.config_id = {_CONFIG.format(1)} AND NOT EXISTS (
    SELECT 1 FROM answers AS copy INDEXED BY answers_by_prompt
    WHERE {_COPY}
    AND copy.config_id IN (SELECT id FROM configs WHERE key IN (SELECT value FROM json_each(?2))))"""


class OlderHash(NamedTuple):
    """The files of one folder."""

    covered: set[Path]
    skipped: set[Path]


def carry_over(store: Store, older: Identity, identity: Identity, folders: list[OlderHash]) -> None:
    """`older` is what that release would have made of `identity`."""
    for stored in same_contents(store, older):
        keys = [stored.key, json.dumps([one.key for one in same_contents(store, identity)])]
        if store.rows(f"SELECT 1 {_NOT_COPIED} LIMIT 1", keys) and _unchanged(
            store, stored, identity, folders
        ):
            table = store.rows("SELECT name FROM pragma_table_info('answers')")
            columns = ", ".join(name for (name,) in table if name not in ("id", "config_id"))
            with store.writing() as db:
                db.execute(
                    f"INSERT INTO answers (config_id, {columns}) SELECT ?3, {columns} {_NOT_COPIED} ORDER BY id",
                    [*keys, config_id(db, identity.key, identity)],
                )


def _unchanged(store: Store, stored: Identity, identity: Identity, folders: list[OlderHash]) -> bool:
    """Whether the stored answers can be taken to come from the files that are here now."""
    same_place = stored.folders == identity.folders
    for copy in _copied_to(store, stored):
        if copy.folders in (stored.folders, identity.folders):
            return copy.contents_key == identity.contents_key
    sql = f"SELECT min(created_at) FROM answers WHERE config_id = {_CONFIG.format(1)}"
    ((answered_at,),) = store.rows(sql, [stored.key])

    def touched(files: set[Path]) -> list[bool]:
        # A copy can restore the modification time, but not the change time.
        return [file.stat().st_ctime > answered_at for file in files]

    if same_place and not any(any(touched(folder.skipped)) for folder in folders):
        return True
    if same_place and not any(all(touched(folder.covered)) for folder in folders):
        return False
    # The folder is a copy, so its times say nothing. The older hash must then cover all that was loaded.
    return not any(name in identity.fields for name in _CAN_LOAD_OTHER_FILES) and all(
        any(file.suffix in _LOADED_BY_DEFAULT for file in folder.covered) for folder in folders
    )


def _copied_to(store: Store, stored: Identity) -> list[Identity]:
    rows = store.rows(
        f"""SELECT identity FROM configs WHERE key != ?1 AND id IN (
            SELECT copy.config_id FROM answers AS old JOIN answers AS copy ON {_COPY}
            WHERE old.config_id = {_CONFIG.format(1)})""",
        [stored.key],
    )
    return [Identity(json.loads(fields)) for (fields,) in rows]
