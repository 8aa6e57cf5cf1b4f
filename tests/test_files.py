"""What a killed process was writing is cleared later, and nothing else is."""

import errno
import subprocess
import sys
import tempfile

import pytest

from console.errors import InputError
from console.files import replacing
from console.store.database import Store
from console.store.transfer import export_store, merge

_PAUSE = """
import sys
from pathlib import Path
folder = Path(sys.argv[1])
def pause(*_, **__):
    print(flush=True)
    sys.stdin.read()
"""
REPORT = """
from console.files import replacing
with replacing(folder / "report.html") as draft:
    draft.write_text("theirs")
    pause()
"""
_PAUSING_STORE = """
from console.store.database import Store
from console.store.transfer import export_store, merge
store, rows = Store(folder.parent / "store.db"), Store.rows
Store.rows = lambda self, sql, *rest: (sql.startswith("ATTACH") and pause(), rows(self, sql, *rest))[1]
"""
EXPORT = _PAUSING_STORE + "export_store(store, None, folder / 'copy.db')"
MERGE = _PAUSING_STORE + "merge(store, store.path)"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """It is the temporary folder as well."""
    (path := tmp_path / "folder").mkdir()
    monkeypatch.setenv("TMPDIR", str(path))
    monkeypatch.setattr(tempfile, "tempdir", str(path))
    return path


@pytest.fixture
def paused(folder, workspace):
    def start(program):
        command = [sys.executable, "-c", _PAUSE + program, folder]
        workspace.started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert workspace.started[-1].stdout.readline() == b"\n"
        return workspace.started[-1]

    return start


def names(folder):
    return sorted(file.name for file in folder.iterdir())


def kill(process):
    process.kill()
    process.wait()


def write(file):
    with replacing(file) as draft:
        draft.write_text("ours")


@pytest.mark.parametrize("program", [REPORT, EXPORT], ids=["report", "export"])
def test_the_next_write_to_a_folder_clears_a_killed_draft(folder, paused, program):
    kill(paused(program))
    assert names(folder)
    write(folder / "another.txt")
    assert names(folder) == ["another.txt"]


@pytest.mark.parametrize("following", ["merge", "run"])
def test_the_next_merge_or_run_clears_a_killed_merges_copy(folder, paused, workspace, server, following):
    kill(paused(MERGE))
    assert list(folder.rglob("store.db"))
    if following == "run":
        workspace.write(edge=server.side()).batch()
    else:
        with Store(workspace.db) as store:
            merge(store, workspace.db)
    assert names(folder) == []


def test_a_draft_that_is_being_written_is_left_alone(folder, paused):
    other = paused(REPORT)
    with replacing(folder / "first.txt") as draft:
        draft.write_text("first")
        write(folder / "report.html")
    other.communicate()
    written = {file.name: file.read_text() for file in folder.iterdir()}
    assert (other.returncode, written) == (0, {"first.txt": "first", "report.html": "theirs"})


def test_a_users_files_are_left_alone_whatever_their_names(folder, paused, tmp_path):
    kill(paused(REPORT))
    (left,) = folder.iterdir()
    left.symlink_to(left.rename(tmp_path / "rescued"))
    (folder / ".report.html.20240101").write_text("a backup")
    (folder / f"{left.name}-file").write_text("notes")
    (folder / f"{left.name}-folder").mkdir()
    (folder / f"{left.name}-folder" / "notes.txt").write_text("notes")
    before = set(tmp_path.rglob("*"))
    write(folder / "report.html")
    assert set(tmp_path.rglob("*")) == before | {folder / "report.html"}


def test_a_disk_without_locks_can_still_be_written_to(folder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    with replacing(folder / "first.txt") as draft:
        draft.write_text("first")
        write(folder / "second.txt")
    assert names(folder) == ["first.txt", "second.txt"]


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(folder):
    write(folder / "report.html")
    with pytest.raises(InputError, match="No space"), replacing(folder / "report.html") as draft:
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [file.read_text() for file in folder.iterdir()] == ["ours"]


def test_a_written_file_has_the_usual_permissions_and_may_have_the_longest_name(folder, workspace):
    (folder / "plain").touch()
    write(folder / ("n" * 255))
    with Store(workspace.db) as store:
        export_store(store, None, folder / "copy.db")
    assert (folder / ("n" * 255)).stat().st_mode == (folder / "plain").stat().st_mode
    assert names(folder) == ["copy.db", "n" * 255, "plain"]


def test_saving_a_head_clears_what_a_killed_one_left(folder, paused):
    import torch

    from console.speculation.training.saving import save_head

    class Student:
        def checkpoint(self):
            return {}, {"weight": torch.ones(2)}

    kill(paused(REPORT))
    save_head(Student(), folder, {})
    assert [name for name in names(folder) if name.startswith(".")] == []
    assert (folder / "model.safetensors").exists()
