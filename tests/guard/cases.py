"""For each field: two values, and the behaviour that must differ between them.

The lab changes that one field and nothing else, and no observation includes the job's own text, so a value that
is merely echoed back cannot pass.
"""

from dataclasses import dataclass, field

from console.config.registry import BACKENDS, ROUTERS


@dataclass(frozen=True)
class Case:
    before: object
    after: object
    observe: str
    """A field of `Observed`."""
    given: dict = field(default_factory=dict)
    """Other fields of the same section. A value in <brackets> names something that the lab builds."""


SAMPLED = {"temperature": 1.5}
REPETITIVE = {"repetition_penalty": 0.2}
LOOKAHEAD = {"speculation": {"method": "lookahead", "num_tokens": 4}}
DRAFT_MODEL = {
    "speculation": {"method": "draft_model", "num_tokens": 4},
    "speculation.draft_model": "<llama>",
}
TABLE, PICKED = {"path": "<table>"}, {"columns.answer": "pick"}
BERT, LEARNED = {"model": "<classifier>"}, {"file": "<fitted>"}
PRICED = {"price": {"input": 1, "output": 1}}


def _every_backend(what_it_is_sent):
    return {
        "system_prompt": Case("Be brief.", "Be thorough.", what_it_is_sent),
        "temperature": Case(0, 1.5, what_it_is_sent),
        "top_p": Case(1, 0.1, what_it_is_sent, SAMPLED),
        "max_tokens": Case(3, 4, what_it_is_sent),
        "stop": Case([], ["\ufffd"], what_it_is_sent),
        "seed": Case(1, 2, what_it_is_sent, SAMPLED),
        "use_cache": Case(True, False, "generated_again"),
        "price.input": Case(1, 2, "spent_usd", PRICED),
        "max_cost_usd": Case(1e-9, 1, "failed", PRICED),
        "price.output": Case(1, 2, "spent_usd", PRICED),
        "price.cached_input": Case(0, 1, "spent_usd", PRICED),
        "price.example": Case(False, True, "spent_usd", PRICED),
    }


_HUGGINGFACE = _every_backend("replies") | {
    "backend": Case("huggingface", "vllm", "engines"),
    "model": Case("<llama>", "<other llama>", "replies"),
    "concurrency": Case(1, 3, "widest_pass"),
    "repetition_penalty": Case(1, 0.2, "replies"),
    "dtype": Case("float32", "bfloat16", "replies"),
    "quantization": Case(None, "int8", "replies"),
    "chat_template_kwargs": Case({}, {"enable_thinking": False}, "replies", {"model": "<thinking llama>"}),
    "prefix_caching": Case(True, False, "tokens_computed"),
    "revision": Case("v1", "v2", "replies", {"model": "<hub model>"}),
    "trust_remote_code": Case(False, True, "failed", {"model": "<own code>"}),
    "speculation.method": Case("ngram", "lookahead", "trees", LOOKAHEAD),
    "speculation.num_tokens": Case(1, 4, "trees", DRAFT_MODEL),
    "speculation.draft_model": Case("<llama>", "<other llama>", "trees", DRAFT_MODEL),
    "speculation.with_lookup": Case(False, True, "trees", DRAFT_MODEL | REPETITIVE),
    "speculation.window": Case(2, 3, "trees", LOOKAHEAD),
    "speculation.ngram_size": Case(3, 4, "trees", LOOKAHEAD),
    "speculation.guesses": Case(1, 4, "trees", LOOKAHEAD | REPETITIVE),
    "device": Case("cpu", "cuda:99", "failed"),
}

_VLLM = _every_backend("engine_requests") | {
    "backend": Case("vllm", "huggingface", "engines"),
    "model": Case("<llama>", "<other llama>", "engines"),
    "concurrency": Case(1, 3, "engines"),
    "repetition_penalty": Case(1, 1.5, "engine_requests"),
    "dtype": Case("float32", "bfloat16", "engines"),
    "chat_template_kwargs": Case(
        {}, {"enable_thinking": False}, "engine_requests", {"model": "<thinking llama>"}
    ),
    "prefix_caching": Case(True, False, "engines"),
    "revision": Case("v1", "v2", "engines", {"model": "<hub model>"}),
    "trust_remote_code": Case(False, True, "engines"),
    "speculation.method": Case("none", "ngram", "engines"),
    "speculation.num_tokens": Case(2, 4, "engines", {"speculation": {"method": "ngram"}}),
    "speculation.draft_model": Case(
        "<llama>", "<other llama>", "engines", {"speculation": {"method": "draft_model"}}
    ),
    "cuda_graphs": Case(True, False, "engines"),
    "tensor_parallel_size": Case(1, 2, "engines"),
    "pipeline_parallel_size": Case(1, 2, "engines"),
    "executor": Case("mp", "ray", "engines"),
    "gpu_memory_utilization": Case(0.3, 0.6, "engines"),
    "max_model_len": Case(256, 512, "engines"),
    "quantization": Case("awq", "fp8", "engines"),
    "engine_args": Case({"block_size": 32}, {"block_size": 64}, "engines"),
}

_NGRAM = {"speculation": {"method": "ngram"}, "max_tokens": 48} | REPETITIVE
_GGUF_DRAFT = {"speculation": {"method": "draft_model"}, "speculation.draft_model": "<gguf>"}

_LLAMA_CPP = _every_backend("replies") | {
    "backend": Case("llamacpp", "api", "api_requests"),
    "model": Case("<gguf>", "<other gguf>", "replies"),
    "stop": Case([], list("aeiouAEIOUJQY*"), "replies"),
    "concurrency": Case(1, 3, "servers"),
    "repetition_penalty": Case(1, 0.2, "replies"),
    "chat_template_kwargs": Case({}, {"enable_thinking": False}, "replies", {"model": "<thinking gguf>"}),
    "prefix_caching": Case(True, False, "reused_tokens"),
    "revision": Case("v1", "v2", "replies", {"model": "<hub gguf>"}),
    "speculation.method": Case("none", "ngram", "drafts", _NGRAM),
    "speculation.variant": Case("simple", "cache", "drafts", _NGRAM),
    "speculation.num_tokens": Case(1, 4, "drafts", _GGUF_DRAFT),
    "speculation.draft_model": Case("<gguf>", "<other gguf>", "drafts", _GGUF_DRAFT),
    "context_size": Case(256, 512, "replies", REPETITIVE | {"max_tokens": 400}),
    "threads": Case(1, 2, "servers"),
    "gpu_layers": Case(0, 9999, "failed"),
    "program": Case("<llama-server>", "/nowhere/llama-server", "failed"),
}

_API = _every_backend("api_requests") | {
    "backend": Case("api", "huggingface", "api_requests", {"model": "<llama>", "base_url": None}),
    "model": Case("one", "other", "api_requests"),
    "concurrency": Case(1, 3, "most_at_once", {"base_url": "<slow server>"}),
    "base_url": Case("<server>", "<slow server>", "api_requests"),
    "api_version": Case("2024-06-01", "2024-10-21", "api_paths"),
    "api_key_env": Case("FIRST_KEY", "SECOND_KEY", "api_keys"),
    # Whether the short limit ends the connection or the reply depends on the machine. Neither gives an answer.
    "timeout_s": Case(0.001, 120, "answered", {"base_url": "<slow server>", "max_retries": 0}),
    "max_retries": Case(0, 1, "statuses", {"base_url": "<flaky server>"}),
    "price.cached_input": Case(0, 1, "spent_usd", PRICED | {"base_url": "<caching server>"}),
    "extra_body": Case({"top_k": 1}, {"top_k": 2}, "api_requests"),
}

_BY_OWNER = {
    "job": {"name": Case("one", "other", "plan_title")},
    "dataset": {
        "path": Case("<test file>", "<train file>", "api_requests"),
        "shots": Case(0, 1, "api_requests"),
        "limit": Case(2, 3, "statuses"),
        "seed": Case(0, 1, "api_requests", {"limit": 2}),
        "take": Case("sample", "first", "api_requests", {"limit": 2}),
        "grader": Case("number", "none", "statuses"),
        "reference": Case("gold", "cloud", "api_requests"),
        "subjects": Case("sums", "more sums", "api_requests", TABLE),
        "template": Case("Say: {question}", "Tell: {question}", "api_requests"),
        "columns.question": Case("question", "again", "api_requests", TABLE),
        "columns.answer": Case("answer", "pick", "statuses", TABLE),
        "columns.choices": Case("these", "those", "api_requests", TABLE | PICKED | {"first_option": 0}),
        "columns.subject": Case("subject", "kind", "subjects", TABLE),
        "columns.id": Case("answer", "again", "ids", TABLE),
        "columns.context": Case([], "again", "api_requests", TABLE),
        "columns.ignore": Case([], "answer", "statuses", TABLE),
        "first_option": Case(0, 1, "golds", TABLE | PICKED | {"columns.choices": "these"}),
        "encoding": Case("cp1252", "cp1251", "api_requests", TABLE),
        "pairs_only": Case(True, False, "ids", {"path": "<record>"}),
    },
    "huggingface": _HUGGINGFACE,
    "vllm": _VLLM,
    "llamacpp": _LLAMA_CPP,
    "api": _API,
    "edge-only": {"name": Case("edge-only", "cloud-only", "routes")},
    "cloud-only": {"name": Case("cloud-only", "edge-only", "routes")},
    "oracle": {"name": Case("oracle", "cloud-only", "routes")},
    "random": {
        "name": Case("random", "edge-only", "routes"),
        "threshold": Case(0.1, 0.9, "routes"),
        "seed": Case(0, 1, "routes"),
    },
    "bert": {
        "name": Case("bert", "learned", "scores", BERT | LEARNED),
        "threshold": Case(0, 1, "routes", BERT),
        "model": Case("<classifier>", "<other classifier>", "scores"),
        "cloud_label": Case(0, 1, "scores", BERT),
        "max_length": Case(8, 32, "scores", BERT),
        "device": Case("cpu", "cuda:99", "failed", BERT),
    },
    "resource": {
        "name": Case("resource", "cloud-only", "routes"),
        **{
            f"{name}_threshold": Case(40, 60, "routes")
            for name in ("temperature", "cpu", "memory", "battery")
        },
    },
    "cascade": {
        "name": Case("cascade", "cloud-only", "routes"),
        "threshold": Case(0.2, 0.9, "routes"),
        "confidence": Case("mean", "least", "routes"),
    },
    "speculative": {
        "name": Case("speculative", "cloud-only", "rounds", {"num_tokens": 2}),
        "drafter": Case("model", "lookup", "rounds", {"num_tokens": 2}),
        "num_tokens": Case(1, 3, "rounds"),
        "draft_ahead": Case(False, True, "drafted_ahead", {"num_tokens": 2}),
    },
    "learned": {
        "name": Case("learned", "bert", "scores", BERT | LEARNED),
        "threshold": Case(0, 0.9, "routes", LEARNED),
        "file": Case("<fitted>", "<other fitted>", "scores"),
    },
}

CASES = {f"{owner}.{name}": case for owner, cases in _BY_OWNER.items() for name, case in cases.items()}

ON_A_CLUSTER = [
    f"{backend}.{name}"
    for backend in ("huggingface", "vllm", "llamacpp")
    for name in ("replicas", "replica_cpus", "replica_gpus")
]
"""The lab may not start Ray, so tests/replicas/test_cluster.py shows that these take effect."""


def section_of(owner):
    return "edge" if owner in BACKENDS.models else "router" if owner in ROUTERS.models else owner
