"""The plain records that every layer passes around."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

from console.conversation import NO_CONVERSATION, NO_FORM, Conversation, ReplyForm, ToolCall, with_calls
from console.conversation import Message as Message
from console.conversation import text_of as text_of
from console.drafting import NextDraft, Verdict
from console.judgments import Judgment
from console.keys import messages_key, question_key
from console.peak_memory import PeakMemory

Side = Literal["edge", "cloud"]
SIDES: tuple[Side, ...] = get_args(Side)
Role = Literal["edge", "cloud", "judge"]
"""A model's part in a job. The judge takes the settings of a side, but no request is routed to it."""
ROLES: tuple[Role, ...] = get_args(Role)

Status = Literal["correct", "wrong", "unparsed", "truncated", "blocked", "error", "ungraded", "pending"]
STATUSES: tuple[Status, ...] = get_args(Status)

Grader = Literal[
    "auto", "choice", "number", "math", "label", "text", "json", "tool", "judge", "ianvs", "none"
]
GRADERS_VERSION = 2
"""It is stored with each run. Raise it in any release that would give a stored reply another grade."""

Source = Literal["gold", "log", "cloud"]
"""Where the reference comes from, with which a reply is compared."""

Reason = Literal["score", "fallback", "too-long", "private", "session", "capability"]
"""Why a request went where it did. `score` is the router's choice, and each of the others overrules it."""
REASONS: tuple[Reason, ...] = get_args(Reason)
BEYOND_THE_EDGE: tuple[Reason, ...] = ("too-long", "capability")

RunStatus = Literal["running", "done", "failed", "stopped"]
FinishReason = Literal["stop", "length", "content_filter"]

CacheMode = Literal["use", "only", "remeasure"]
"""How a run treats cached answers: as usual, with `--cache-only`, or with `--remeasure`."""

HEAD_KINDS = ("eagle3", "eagle", "medusa")
"""What `train-draft` can make."""

OPTION_LETTERS = "ABCDEFGHIJ"

NO_TOKEN_LIMIT = 2**31 - 1
"""As `Sampling.max_tokens`, it lets a reply go on until the model stops or its context is full."""


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int
    completion_tokens: int
    estimated: bool = False
    """The server sent no counts, so these come from the length of the text."""
    reused_tokens: int | None = None
    """Prompt tokens that the backend had already computed for another request."""


@dataclass(frozen=True, slots=True)
class Reference:
    """A reply with which others are compared. None is what its log does not say."""

    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: FinishReason | None = None
    model: str | None = None
    usage: Usage | None = None
    latency_s: float | None = None
    ttft_s: float | None = None
    side: Side | None = None
    """Which side gave it, where the log is a gateway's own record."""
    logprobs: tuple[float, ...] | None = None
    quantization: str | None = None

    @property
    def shown(self) -> str:
        return with_calls(self.text, self.tool_calls)


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    """The bare question, with its context and its options."""
    gold: str | None = None
    """The right answer; for a multiple-choice question, its letter."""
    also_right: tuple[str, ...] = ()
    solution: str | None = None
    """The worked answer that `gold` was taken from, if any."""
    choices: tuple[str, ...] = ()
    subject: str | None = None
    before: str = ""
    """What the prompt puts ahead of the question. One string serves a whole subject."""
    after: str = ""
    conversation: Conversation = field(default=NO_CONVERSATION, hash=False)
    labels: tuple[str, ...] = ()
    """The different gold answers of its dataset, where there are few."""
    grader: Grader = "auto"
    """The grader that its dataset calls for, where the question alone does not show it."""
    recorded: Reference | None = None
    """The reply that its log holds."""
    session: str | None = None
    """The name that its log gives to its conversation."""
    asked_at: float | None = None
    """In seconds since the epoch, where its log says."""
    compared_with: Source = "gold"
    """The plan sets it, together with the `grader` that makes the comparison."""
    private: bool = False
    """It must stay on the edge. The plan sets it by `rules.private`, unless a gateway's record has said so."""
    pair: tuple[Reference, ...] = ()
    """The edge's reply and the cloud's, where a gateway's record holds both. The cloud's is also `recorded`."""
    stand_ins: tuple[Reference, ...] = ()
    """Those of the pair that the plan takes for their sides' answers. `log_stands_in` adds the reference."""

    def is_recorded(self, side: Side) -> bool:
        """Whether its log answers for that side, which is then not asked."""
        return self.stand_in(side) is not None or (side == "cloud" and self.log_stands_in)

    def stand_in(self, side: Role) -> Reference | None:
        return next((reply for reply in self.stand_ins if reply.side == side), None)

    @property
    def log_stands_in(self) -> bool:
        """Whether its recorded reply is taken for the cloud's answer, so that the cloud is not asked."""
        return self.compared_with == "log" and self.recorded is not None and self.recorded.side != "edge"

    @property
    def messages(self) -> list[Message]:
        return self.conversation.messages(self.before + self.text + self.after)

    @property
    def key(self) -> str:
        """The same however the question is prompted."""
        return question_key(self.text, self.conversation)

    @cached_property
    def prompt_key(self) -> str:
        return messages_key(self.messages, self.conversation.form)


@dataclass(frozen=True, slots=True)
class Sampling:
    """How one request is to be answered."""

    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    repetition_penalty: float = 1.0
    stop: tuple[str, ...] = ()
    seed: int | None = None
    logprobs: bool = False
    """Ask for each token's log-probability. Local backends give them unasked."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Other fields of a gateway's request, for an API."""
    live: bool = False
    """It is a client's request, whose reply is not cached, so its chat template may be told today's date."""
    form: ReplyForm = NO_FORM
    """A backend honours all of it, or refuses the request."""
    next_draft: NextDraft | None = field(default=None, compare=False)
    """Where the edge drafts for this reply. Each of its deltas then has a verdict."""


@dataclass(frozen=True, slots=True)
class Conditions:
    """What a timing was measured under. None is unknown, or does not apply."""

    hardware: str
    """The device of a local model, or the host behind an API."""
    concurrency: int
    device: str | None = None
    dtype: str | None = None
    """Such as float32, or for a quantised model int8 or Q8_0."""
    commit: str | None = None
    imported: str | None = None
    """For an answer from Ianvs, the config that it was cached under, as JSON."""

    def __str__(self) -> str:
        if self == RECORDED:
            return self.hardware
        parts = [self.hardware, self.dtype, f"concurrency {self.concurrency}"]
        if self.commit:
            parts.append(f"commit {self.commit[:7]}")
        return ", ".join(part for part in parts if part)


RECORDED = Conditions("from a gateway's record", 0)
"""Those of a pair's reply. The record does not say where it was made, or beside how many others."""


@dataclass(frozen=True, slots=True)
class Drafts:
    """What speculation did for one reply."""

    drafted: int
    accepted: int
    passes: int
    """Of the model itself, the one over the prompt included."""
    window_passes: int = 0
    """Those in which lookahead's window was iterated."""
    bytes_up: int = 0
    bytes_down: int = 0
    """These and the rest are of a reply that the edge drafted for the cloud. Each pass is then a round."""
    made_ahead: int = 0
    """Rounds whose draft was ready when the verdict before it came."""
    spare_s: float = 0.0
    """An estimate of how much sooner than plain streaming it would have ended, were there no round trips."""

    @classmethod
    def of(cls, drafted: int, accepted: int, drafting_passes: int, completion_tokens: int) -> "Drafts":
        """Each pass gives one token of its own, but the last may accept tokens beyond the reply's end."""
        return cls(drafted, accepted, max(completion_tokens - accepted, drafting_passes + 1))

    def __add__(self, other: "Drafts | None") -> "Drafts":
        if other is None:
            return self
        return Drafts(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


@dataclass(frozen=True, slots=True)
class Delta:
    """The next piece of a reply. Its text may be empty: half a character, or the start of a stop string."""

    text: str
    tokens: int | None = None
    """None where the backend does not say how many tokens a piece holds."""
    logprobs: tuple[float, ...] | None = None
    drafts: Drafts | None = None
    """Of the pass that made it, where the backend says."""
    choice: dict[str, Any] | None = field(default=None, compare=False)
    """As an API sent it, for a gateway to pass on tool calls and reasoning."""
    verdict: Verdict | None = field(default=None, kw_only=True)


@dataclass(frozen=True, slots=True)
class Finish:
    """The last item of a stream. A stream that ends without one has broken."""

    reason: FinishReason
    usage: Usage
    unstreamed_tokens: int = 0
    """Completion tokens that came in no delta, such as hidden reasoning."""
    drafts: Drafts | None = None
    logprobs: tuple[float, ...] | None = None
    """Of the whole reply, where they do not come with the deltas."""
    warning: str | None = None
    tool_calls: tuple[ToolCall, ...] = field(default=(), kw_only=True)
    """All that the reply made, each of them whole. No delta's text holds them."""
    measured: "Answer | None" = field(default=None, kw_only=True)
    """The whole reply, where the process that made it has also timed it. A replica does."""


@dataclass(frozen=True, slots=True)
class Timing:
    latency_s: float
    ttft_s: float | None = None
    decode_s: float | None = None
    """From the first token to the last. None when they arrived together."""
    decode_tokens: float | None = None
    """The tokens made in `decode_s`: all but those of the first chunk."""
    energy_j: float | None = None
    """Its share of what the GPUs drew while it was in flight."""
    first_text_s: float | None = None
    """To the first text of the reply itself, which reasoning can put long after the first token."""

    @property
    def itl_s(self) -> float | None:
        """The mean time between its tokens."""
        return self.decode_s / self.decode_tokens if self.decode_s and self.decode_tokens else None


@dataclass(frozen=True, slots=True)
class Answer:
    """One model's finished reply to one prompt."""

    text: str
    finish_reason: FinishReason
    usage: Usage
    timing: Timing
    conditions: Conditions
    created_at: float
    """When it finished, in seconds since the epoch."""
    logprobs: tuple[float, ...] | None = None
    """Of each generated token, before temperature and penalties."""
    drafts: Drafts | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    memory: PeakMemory | None = None
    """The model's peak by the time that it finished."""

    @property
    def from_log(self) -> bool:
        return self.conditions == RECORDED

    @property
    def shown(self) -> str:
        return with_calls(self.text, self.tool_calls)


@dataclass(frozen=True, slots=True)
class EdgeReply:
    """As much of the edge's answer as a router may read."""

    text: str
    cut_off: bool = False
    logprobs: tuple[float, ...] | None = None
    calls_tools: bool = False
    """No router can judge a tool call, so such a reply is served as it is, without a score."""

    @classmethod
    def of(cls, answer: Answer | Reference) -> "EdgeReply":
        cut_off = answer.finish_reason not in ("stop", None)
        return cls(answer.text, cut_off, answer.logprobs, bool(answer.tool_calls))


@dataclass(frozen=True, slots=True)
class Outcome:
    """One question in one run."""

    position: int
    id: str
    question: str
    gold: str | None
    subject: str | None
    status: Status
    route: Side | None = None
    score: float | None = None
    answer: Answer | None = None
    """The served answer."""
    prediction: str | None = None
    error: str | None = None
    cached: Mapping[Side, bool] = field(default_factory=dict)
    """For each side that answered: whether it did so without generating. A log's reply is not counted."""
    right: Mapping[Side, bool] = field(default_factory=dict)
    """For each side whose answer is known, served or not: whether it is correct."""
    router_s: float = 0.0
    edge_first: bool = False
    """The router read the edge's whole answer before it chose."""
    discarded: Answer | None = None
    """That answer, if the router then chose the cloud."""
    reason: Reason | None = None
    """Why it took its route, if it has one."""
    label: str | None = None
    """For the `label` grader: the gold answer, spelled as a prediction would be."""
    conversation: Conversation = NO_CONVERSATION
    session: str | None = None
    reference: Reference | None = None
    """What its replies were compared with, unless a grader's rules compared them with the gold answer."""
    from_log: bool = False
    """The reference stood in for the cloud's answer, so the cloud was not asked."""
    judgments: Mapping[Side, Judgment] = field(default_factory=dict)
    """For each side whose answer a judge compared with the reference."""
    verdict_usage: tuple[Usage, ...] = ()
    """Of each answer that the judge gave for those."""
    verdicts_cached: int = 0

    @property
    def recorded(self) -> Reference | None:
        """The log's reply, if that is what was served."""
        return self.reference if self.from_log and self.route == "cloud" else None

    @property
    def key(self) -> str:
        return question_key(self.question, self.conversation)

    @property
    def latency_s(self) -> float | None:
        """From the question to the end of the served answer."""
        served = self.answer.timing if self.answer else self.recorded
        return None if served is None or served.latency_s is None else self._lead_s + served.latency_s

    @property
    def ttft_s(self) -> float | None:
        """From the question to the first text that could be shown."""
        served = self.answer.timing if self.answer else self.recorded
        if served is None or served.ttft_s is None:
            return None
        held_back = self.edge_first and self.route == "edge"
        return self.latency_s if held_back else self._lead_s + served.ttft_s

    @property
    def _lead_s(self) -> float:
        return self.router_s + (self.discarded.timing.latency_s if self.discarded else 0.0)

    @classmethod
    def of(cls, position: int, question: Question, status: Status, **fields: Any) -> "Outcome":
        fields |= {"conversation": question.conversation, "session": question.session}
        return cls(position, question.id, question.text, question.gold, question.subject, status, **fields)
