"""An Ianvs folder as its users have it: three YAML files, a dataset, and a workspace with a cache."""

import csv
import json

import yaml

from console.ianvs.rank import METRICS

SAMPLING = {"temperature": 0, "top_p": 0.8, "max_tokens": 512, "repetition_penalty": 1.05, "use_cache": True}
EDGE = {"model": "Qwen/Qwen2.5-7B-Instruct", "backend": "huggingface", **SAMPLING}
CLOUD = {"model": "gpt-4o-mini", **SAMPLING}


def module(kind, name, values):
    listed = [{key: {"values": one if isinstance(one, list) else [one]}} for key, one in values.items()]
    return {"type": kind, "name": name, "url": "./trap.py", "hyperparameters": listed}


class Ianvs:
    def __init__(self, root, questions):
        self.root, self.results = root, root / "workspace" / "job"
        self.rows = [
            {
                "prompt": "Pick one.\u2028",
                "query": f"What is {n} + 1?\nA) x\nB) y\n\n",
                "response": "AB"[n % 2],
            }
            | {"level_3_dim": "maths", "level_4_dim": "sums"}
            for n in range(questions)
        ]
        self._put("trap.py", "open('trap-ran', 'w')")
        self._put("dataset/test_data/metadata.json", '{"dataset": "sums"}')
        self._put("dataset/train_data/data.json", "")
        self.write_dataset()

    def _put(self, name, text, encoding="utf-8"):
        (file := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding=encoding)
        return file

    def write_dataset(self):
        self._put(
            "dataset/test_data/data.jsonl",
            "\n".join(json.dumps(row, ensure_ascii=False) for row in self.rows),
        )

    def write(
        self, router="EdgeOnly", edge=EDGE, cloud=CLOUD, parameters=(), testenv=(), encoding="utf-8", **job
    ):
        """The job file."""
        modules = [
            module("edgemodel", "EdgeModel", edge),
            module("cloudmodel", "CloudModel", cloud),
            module("hard_example_mining", router, dict(parameters)),
        ]
        data = {
            "train_data": "./dataset/train_data/data.json",
            "test_data_info": "./dataset/test_data/metadata.json",
        }
        shown = {
            "modules": ["hard_example_mining"],
            "hyperparameters": ["edgemodel-model", "edgemodel-backend"],
        }
        files = {
            "algorithm": {"paradigm_type": "jointinference", "modules": modules},
            "testenv": {
                "dataset": data,
                "metrics": [{"name": name, "url": "./trap.py"} for name in METRICS],
                **dict(testenv),
            },
            "benchmarkingjob": {
                "name": "job",
                "workspace": "./workspace",
                "testenv": "./example/testenv.yaml",
                "test_object": {
                    "type": "algorithms",
                    "algorithms": [{"name": "routing", "url": "./example/algorithm.yaml"}],
                },
                "rank": {"sort_by": [{"Accuracy": "descend"}], "selected_dataitem": shown},
                **job,
            },
        }
        for name, contents in files.items():
            file = self._put(
                f"example/{name}.yaml", yaml.safe_dump({name: contents}, sort_keys=False), encoding
            )
        return file

    def block(self, config, reply=lambda row: "ANSWER: $A$", ttft_s=0.25, gap_s=0.02):
        def result(row):
            usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
            perf = {"time_to_first_token": ttft_s, "internal_token_latency": gap_s, "throughput": 1 / gap_s}
            letter = reply(row)[-2]
            response = {"completion": reply(row), "usage": usage, "perf": perf, "prediction": letter}
            return {
                "query": row["prompt"] + row["query"],
                "response": response,
                "prediction": letter,
                "gold": row["response"],
            }

        return {"config": config, "result": [result(row) for row in self.rows]}

    def write_cache(self, *blocks, encoding="utf-8"):
        return self._put("workspace/job/routing/cache.json", json.dumps(blocks, indent=4), encoding)

    def rank(self, name):
        with (self.results / "rank" / f"{name}_rank.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))
