"""MMLU, GPQA and GSM8K in the forms in which they get around. The questions here are made up."""

import csv
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from console.config.dataset import DatasetSettings
from console.datasets.loading import load_dataset
from tests.support.files import parquet_bytes
from tests.support.workspace import public_data

GPQA = (
    "Record ID,Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3,Subdomain\n"
)
GPQA_ROWS = [f"rec{n},What is {n} + 1?,{n + 1} ,1/2,None,0,Sums\n" for n in range(40)]


def questions(path, **settings):
    return load_dataset(DatasetSettings(path=str(path), **settings)).questions


def as_asked(found):
    return [(question.messages, question.gold, question.subject) for question in found]


def test_mmlu_gives_the_same_prompts_headerless_resaved_or_as_parquet(tmp_path):
    source, subjects = Path(public_data("mmlu")), ["college_computer_science", "high_school_mathematics"]
    for split in ("test", "dev"):
        records = []
        for subject in subjects:
            with (source / split / f"{subject}_{split}.csv").open(encoding="utf-8", newline="") as file:
                _, *rows = csv.reader(file)
            (original := tmp_path / "original" / "data" / split).mkdir(parents=True, exist_ok=True)
            with (original / f"{subject}_{split}.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([*row[:5], "ABCD"[int(row[5])]] for row in rows)
            records += [
                {"question": r[0], "subject": subject, "choices": r[1:5], "answer": int(r[5])} for r in rows
            ]
        (tmp_path / "hub" / "all").mkdir(parents=True, exist_ok=True)
        (tmp_path / "hub" / "all" / f"{split}-00000-of-00001.parquet").write_bytes(parquet_bytes(records))
    expected = as_asked(questions(source, shots=5, subjects=subjects))
    assert len(expected) == 370
    assert as_asked(questions(tmp_path / "original", shots=5)) == expected
    assert as_asked(questions(tmp_path / "hub", shots=5)) == expected


def test_gpqas_options_are_shuffled_by_the_record_alone(tmp_path):
    (tmp_path / "gpqa_diamond.csv").write_text(GPQA + "".join(GPQA_ROWS))
    (tmp_path / "part.csv").write_text(GPQA + "".join(GPQA_ROWS[:20:-1]))
    whole = questions(tmp_path)
    assert {question.gold for question in whole} == set("ABCD")
    assert [q.choices["ABCD".index(q.gold)] for q in whole] == [str(n + 1) for n in range(40)]
    assert questions(tmp_path / "part.csv") == whole[:20:-1]
    assert "".join(question.gold for question in whole[:8]) == "DDCDCACB"


class Hub(BaseHTTPRequestHandler):
    """Enough of the hub's API for its real client to download from."""

    def do_GET(self):
        path, commit = urlsplit(self.path).path, "c" * 40
        self.server.asked.append(path)
        name = next((name for name in self.server.files if f"/datasets/{name}/" in path + "/"), None)
        files = self.server.files.get(name)
        if files is None:
            return self._send(404, b"", {"X-Error-Code": "RepoNotFound"})
        if "/tree/" in path:
            listed = [
                {"type": "file", "path": file, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for file, data in files.items()
            ]
            return self._send(200, json.dumps(listed).encode(), {})
        if path.startswith("/api/"):
            info = {"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
            return self._send(200, json.dumps(info).encode(), {})
        if "gpqa" in name and self.headers["Authorization"] != "Bearer accepted":
            return self._send(401, b"", {"X-Error-Code": "GatedRepo"})
        data = files[path.partition(f"/{commit}/")[2]]
        return self._send(200, data, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(data).hexdigest()})

    do_HEAD = do_GET

    def _send(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(workspace, server):
    picks = parquet_bytes([{"question": "Pick", "subject": "a_b", "choices": ["x", "y"], "answer": 1}] * 2)
    sums = parquet_bytes([{"question": "What is 1 + 1?", "answer": "Two.\n#### 2"}] * 3)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as stand_in:
        stand_in.asked, stand_in.files = (
            [],
            {
                "cais/mmlu": {
                    f"{name}-00000-of-00001.parquet": picks
                    for name in ("all/test", "all/dev", "all/auxiliary_train")
                },
                "openai/gsm8k": {f"main/{split}-00000-of-00001.parquet": sums for split in ("test", "train")},
                "Idavidrein/gpqa": {"gpqa_diamond.csv": (GPQA + "".join(GPQA_ROWS)).encode()},
            },
        )
        threading.Thread(target=stand_in.serve_forever, args=(0.01,), daemon=True).start()
        stand_in.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{stand_in.server_port}",
            **dict.fromkeys(("HF_HOME", "HF_HUB_CACHE"), str(workspace.folder / "hf")),
            "HF_TOKEN": "",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "0",
        }
        workspace.write(edge=server.side())
        yield stand_in
        stand_in.shutdown()


def dry_run(workspace, hub, name, code=0, **env):
    return workspace.batch("--dry-run", "--set", f"dataset.path={name}", env=hub.env | env, code=code)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [("mmlu", 2), ("gsm8k", 3), ("gpqa", 40)])
def test_a_dataset_downloads_by_name_once(workspace, hub, name, count):
    first = dry_run(workspace, hub, name, HF_TOKEN="accepted")
    assert "Downloading" in first.stderr
    assert f"dataset: {name}, {count} questions" in first.stdout
    assert not any("auxiliary" in path for path in hub.asked)
    hub.asked.clear()
    assert (dry_run(workspace, hub, name).stdout, hub.asked) == (first.stdout, [])


@pytest.mark.slow
def test_gated_missing_and_offline_each_say_the_way_out(workspace, hub):
    assert "is gated. Accept its terms" in dry_run(workspace, hub, "gpqa", code=2).stderr
    assert "40 questions" in dry_run(workspace, hub, "gpqa", HF_TOKEN="accepted").stdout
    assert "out of reach" in dry_run(workspace, hub, "mmlu", code=2, HF_HUB_OFFLINE="1").stderr
    del hub.files["cais/mmlu"]
    assert "is not on the hub" in dry_run(workspace, hub, "mmlu", code=2).stderr
