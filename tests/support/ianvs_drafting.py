"""A folder in the form of Ianvs' speculative-decoding example."""

import json

import yaml

from console.ianvs.drafting_metrics import DRAFTING_METRICS
from tests.support.ianvs import Ianvs, module

PROFILE = {
    "max_new_tokens": 12,
    "sample_temperature": 0.0,
    "stop_mode": "eos",
    "device": "auto",
    "trust_remote_code": True,
    "prompt_tokens": 4,
    "draft_tokens_per_step": 8,
    "draft_top_k": 0,
    "enable_network_sleep": True,
    "network_rtt_ms": 0,
    "network_jitter_ms": 0,
    "network_uplink_bandwidth_mbps": 0,
    "network_downlink_bandwidth_mbps": 0,
    "network_uplink_ratio": 0.5,
    "network_seed": 1,
    "attn_implementation": "sdpa",
    "generation_backend": "custom",
    "block_cloud_only_backend": "custom",
    "sample_output_log": "samples.jsonl",
}
SHOWN = [
    "dataset_processor-sample_size",
    "drafter-inference_mode",
    "drafter-model",
    "verifier-model",
    "drafter-draft_tokens_per_step",
]
COLUMNS = ["algorithm", *DRAFTING_METRICS, *SHOWN]


def turn(text, index):
    request = {"query": text, "conversation_id": "chat", "turn_index": index, "turn_count": 2}
    return {"query": json.dumps(request), "response": "", "level_3_dim": "talk", "level_4_dim": "chats"}


class DraftingIanvs(Ianvs):
    def __init__(self, root, questions):
        super().__init__(root, 0)
        labels = {"task_name": "doubling", "category": "code", "level_3_dim": "code", "level_4_dim": "sums"}
        self.rows = [
            {"request_id": f"row-{n}", "query": f"def times_{n}(x):\n", "response": f"  return {n} * x\n"}
            | {"question_id": n, **labels}
            for n in range(questions)
        ]
        self.write_dataset()

    def write(self, drafter=(), verifier=(), profile=(), samples=(), block=False, rank=(), **job):
        self._put("example/profiles/base.yaml", yaml.safe_dump(PROFILE | dict(profile)))
        shared, kind = {"other_hyperparameters": "./example/profiles/base.yaml"}, "Block" * block
        sizes = {"sample_size": 4, "warmup_samples": 1} | dict(samples)
        modules = [
            module("dataset_processor", "SpeculativeDecodingDatasetProcessor", sizes),
            module("drafter", f"Speculative{kind}DraftModel", shared | {"model": "a/small"} | dict(drafter)),
            module("verifier", f"Speculative{kind}VerifyModel", shared | {"model": "a/big"} | dict(verifier)),
        ]
        mode = {"hard_example_mining_mode": "mining-free"}
        board = {
            "sort_by": [{"Time to First Token": "ascend"}, {"Throughput": "descend"}],
            "selected_dataitem": {"hyperparameters": SHOWN},
            "selected_output_columns": COLUMNS,
        }
        metrics = [{"name": name, "url": "./trap.py"} for name in DRAFTING_METRICS]
        file = super().write(testenv=mode | {"metrics": metrics}, rank=board | dict(rank), **mode | job)
        algorithm = {"algorithm": {"paradigm_type": "jointinference", "modules": modules}}
        self._put("example/algorithm.yaml", yaml.safe_dump(algorithm, sort_keys=False))
        return file
