"""A folder with a job, a dataset and a store, and the real command to run in it."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
import yaml

from console.config.document import JobDocument, Override
from console.config.resolve import resolve
from console.planning.plan import make_plan
from console.store.database import Store
from tests.support.warm import PYTHON

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("CLOUDEDGE_DATA", ROOT.parent / "shared" / "data"))


def public_data(name):
    if not (DATA / name).exists():
        pytest.skip(f"needs {name} in CLOUDEDGE_DATA")
    return str(DATA / name)


def wait_for(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Workspace:
    def __init__(self, folder):
        self.folder = folder
        self.db = folder / "store.db"
        self.job = folder / "job.yaml"
        self.started = []
        self.sums(10)

    def questions(self, rows):
        (self.folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def sums(self, count):
        self.questions(
            {"question": f"What is {n} + 1?", "answer": n + 1, "subject": "odd" if n % 2 else "even"}
            for n in range(count)
        )

    def write(self, router="edge-only", dataset=None, **sections):
        router = {"name": router} if isinstance(router, str) else router
        job = {"dataset": {"path": "questions.jsonl", **(dataset or {})}, "router": router, **sections}
        self.job.write_text(yaml.safe_dump(job, sort_keys=False))
        return self

    def document(self, *overrides):
        return JobDocument.load(self.job, map(Override.parse, overrides))

    def specs(self, *overrides):
        return resolve(self.document(*overrides))

    def plan(self, *overrides, cache_mode="use", prober=None):
        with Store(self.db, create=False) as store:
            return make_plan(self.document(*overrides), store, cache_mode, prober)

    def start(self, *arguments, env=None, name="--batch", warm=False, **options):
        """Unless it is `warm`, the process and its children are the real ones, to look at and to signal."""
        python = sys.executable if warm else PYTHON
        command = [python, "-m", "console", name, self.job, "--db", self.db, *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.started.append(
            subprocess.Popen(
                command, cwd=self.folder, text=True, env=os.environ | (env or {}), **pipes | options
            )
        )
        return self.started[-1]

    def batch(self, *arguments, **options):
        return self.command("--batch", *arguments, **options)

    def command(self, name, *arguments, code=0, env=None):
        process = self.start(*arguments, env=env, name=name, warm=True)
        out, err = process.communicate()
        assert process.returncode == code, err
        return subprocess.CompletedProcess(process.args, code, out, err)

    def plain(self, *arguments, code=0):
        """A command that takes no job."""
        command = [sys.executable, "-m", "console", *arguments, "--db", self.db]
        done = subprocess.run(command, cwd=self.folder, text=True, capture_output=True)
        assert done.returncode == code, done.stderr
        return done

    def results(self, *arguments, **options):
        return json.loads(self.batch("--json", *arguments, **options).stdout)

    def run(self, *arguments, **options):
        (run,) = self.results(*arguments, **options)["runs"]
        return run

    def outcomes(self, *arguments, **options):
        self.batch("--outcomes", "outcomes.jsonl", *arguments, **options)
        return [json.loads(line) for line in (self.folder / "outcomes.jsonl").read_text().splitlines()]

    def sql(self, query):
        with closing(sqlite3.connect(self.db, timeout=30)) as db:
            return db.execute(query).fetchall()

    def stored_answers(self):
        with suppress(sqlite3.OperationalError):
            return self.sql("SELECT count(*) FROM answers")[0][0] if self.db.exists() else 0
        return 0

    def close(self):
        for process in self.started:
            process.kill()
            process.communicate()
