"""The event: one flat structure for every type, since types share most fields and one table stores them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from headwater_schemas.limits import MAX_NAME_LENGTH, MAX_NUMBER

DEFAULT_PROJECT = "default"
DOCTOR_PROJECT = "headwater-doctor"  # Where `headwater doctor` sends its test run.
# Encoding leaves a default out only if it is this very object.
NOT_ARRIVED = 0.0

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Text = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0, le=MAX_NUMBER)]
Amount = Annotated[float, Meta(ge=0, le=MAX_NUMBER)]
Number = Annotated[float, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]
Share = Annotated[float, Meta(ge=0, le=1)]

EventType = Literal[
    "run", "action", "accepted", "delivered", "failed",
    "run_start", "run_end", "step", "llm_call", "tool_call", "handoff",
    "start", "tokens", "tool_start", "tool_end", "error", "finish", "sample",
    "goal", "plan", "memory", "verification", "recovery", "approval", "checkpoint", "change",
    "accept", "alignment", "recording", "score", "triage",
]  # fmt: skip
StreamState = Literal["idle", "thinking", "active", "waiting", "complete", "stuck", "hallucinating"]
Strategy = Literal["retry", "backoff", "alternate_tool", "alternate_model", "restore", "replan", "escalate", "abort"]

# The types that agent-pulse writes. They need a capability.
PULSE_TYPES = frozenset({"run", "action", "accepted", "delivered", "failed"})
# Headwater's own commands send these. Totals leave them out.
CONTROL_TYPES = frozenset({"accept", "alignment", "recording", "triage"})
# These say nothing of an agent, and travel only by run.
NOT_OF_AN_AGENT = CONTROL_TYPES | {"score"}
# The agent of a score that names none.
NO_AGENT = "-"
# Marks an id that Headwater made up. No producer can repeat one, so it is not remembered.
OUR_ID_PREFIX = "hw~"


class PlanTask(Struct, omit_defaults=True, gc=False):
    id: Text
    depends_on: tuple[Text, ...] = ()
    priority: Number | str | None = None


class Event(Struct, kw_only=True, omit_defaults=True, gc=False):
    """Something that an agent did. An absent field is None, which means unknown, never zero.

    Processors share one instance, so they never change it.
    """

    ts: float
    agent: Name
    type: EventType
    project: Name = DEFAULT_PROJECT
    event_id: Name | None = None
    run_id: Name | None = None
    span_id: Name | None = None
    parent_id: Name | None = None
    task_type: Name | None = None
    version: Name | None = None
    status: Literal["ok", "error"] | None = None
    duration_ms: Amount | None = None
    error_class: Text | None = None
    detail: Text | None = None

    model: Name | None = None
    provider: Name | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    cost_usd: Amount | None = None
    ttft_ms: Amount | None = None
    attempt: Count | None = None

    tool: Name | None = None
    tool_version: Text | None = None
    args_hash: Text | None = None
    result_hash: Text | None = None
    impact: Literal["low", "medium", "high"] | None = None
    permission: Literal["allowed", "denied"] | None = None

    capability: Name | None = None
    target: Text | None = None
    action: Text | None = None
    id: Text | None = None

    to_agent: Name | None = None
    payload_tokens: Count | None = None
    payload_hash: Text | None = None

    prompt_version: Text | None = None
    tools: list[str] | None = None
    params: dict[str, Any] | None = None
    task: Text | None = None
    summary: Text | None = None
    alignment: Number | None = None
    reason: Text | None = None
    score: Number | None = None

    count: Count | None = None
    total: Count | None = None
    tokens_rate: Amount | None = None
    progress: Amount | None = None
    state: StreamState | None = None
    latency_ms: Amount | None = None
    confidence: Share | None = None

    goal: Text | None = None
    constraints: list[str] | None = None
    success_criteria: list[str] | None = None
    deadline: float | None = None
    budget_usd: Amount | None = None
    max_steps: Count | None = None
    tasks: list[PlanTask] | None = None

    op: Literal["read", "write", "update", "delete"] | None = None
    key: Text | None = None
    revision: Count | None = None
    age_s: Amount | None = None
    source: Text | None = None
    relevant: bool | None = None

    verifier: Text | None = None
    result: Literal["pass", "fail"] | None = None
    evidence: Text | None = None
    next_action: Text | None = None
    strategy: Strategy | None = None
    decision: Literal["requested", "granted", "denied"] | None = None
    approver: Text | None = None

    what: Literal["prompt", "model", "tool", "config", "deploy"] | None = None
    before: Text | None = None
    after: Text | None = None

    # A new field goes in this group: see LATER_FIELDS.
    service: Name | None = None
    environment: Name | None = None
    session_id: Name | None = None
    user_id: Name | None = None
    tenant: Name | None = None
    app_run_id: Name | None = None
    flags: list[str] | None = None
    name: Name | None = None
    prompt_hash: Text | None = None
    prompt_bytes: Count | None = None
    prompt_text: Text | None = None
    response_id: Text | None = None
    response_hash: Text | None = None
    response_bytes: Count | None = None
    response_text: Text | None = None
    service_tier: Text | None = None
    cache_write_1h_tokens: Count | None = None
    cache_hit: bool | None = None
    args_bytes: Count | None = None
    args_text: Text | None = None
    result_bytes: Count | None = None
    result_text: Text | None = None
    payload_bytes: Count | None = None
    payload_text: Text | None = None
    tools_hash: Text | None = None
    operation: Text | None = None
    parent_run_id: Name | None = None
    truncated: list[str] | None = None

    # Set by Headwater: the unknown fields as text, and when the event reached the broker (for a file, `ts`).
    extra: dict[str, str] | None = None
    arrived: float = NOT_ARRIVED


# These were once unknown fields, and stay as forgiving: a value of another kind is kept in `extra`, not rejected,
# and in SQL `extra['name']` still gives them.
LATER_FIELDS = Event.__struct_fields__[Event.__struct_fields__.index("after") + 1 : -2]
# Any event of a run may carry these, and they hold for all.
LABELS = ("task_type", "version", "service", "environment", "session_id", "user_id", "tenant", "app_run_id")

COMMON_FIELDS = (
    "ts", "agent", "type", "project", "event_id", "run_id", "span_id", "parent_id",
    *LABELS, "flags", "status", "duration_ms", "error_class", "detail", "truncated",
)  # fmt: skip

FIELDS_BY_TYPE: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(sorted(PULSE_TYPES), ("capability", "target", "action", "id")),
    **dict.fromkeys(("run_start", "run_end"), ("reason", "score", "parent_run_id")),
    "step": ("model", "prompt_version", "tools", "params", "task", "summary", "alignment", "tools_hash"),
    "llm_call": (
        "model", "provider", "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens",
        "reasoning_tokens", "cost_usd", "ttft_ms", "attempt", "service_tier", "cache_write_1h_tokens", "cache_hit",
        "prompt_hash", "prompt_bytes", "prompt_text", "response_id", "response_hash", "response_bytes", "response_text",
        "operation", "reason", "prompt_version",
    ),
    "tool_call": (
        "tool", "tool_version", "args_hash", "result_hash", "attempt", "impact", "permission",
        "args_bytes", "args_text", "result_bytes", "result_text",
    ),
    "handoff": ("to_agent", "payload_tokens", "payload_hash", "payload_bytes", "payload_text"),
    **dict.fromkeys(("start", "tokens", "tool_start", "tool_end", "error", "finish"), ("count", "total", "tool")),
    "sample": ("tokens_rate", "progress", "state", "latency_ms", "confidence"),
    "goal": ("goal", "constraints", "success_criteria", "deadline", "budget_usd", "max_steps"),
    "plan": ("tasks",),
    "memory": ("op", "key", "revision", "age_s", "source", "score", "relevant"),
    "verification": ("verifier", "result", "evidence", "next_action"),
    "recovery": ("strategy",),
    "approval": ("id", "tool", "decision", "approver", "reason"),
    "checkpoint": ("id",),
    "score": ("name", "score", "source"),
    "change": ("what", "before", "after"),
    # A person accepts the new level behind the drift finding `id`.
    "accept": ("id", "reason"),
    # A person, the `approver`, does `action` to the incident `id`. A snooze or maintenance lasts until `deadline`.
    "triage": ("id", "action", "approver", "reason", "deadline"),
    # The embedding model's answer for the step `id`. It is ours, so totals leave it out.
    "alignment": ("id", "alignment"),
    # Part `count` of `total` of the recording entry `id`, with its text in `detail`. It is only stored.
    "recording": ("id", "count", "total"),
}  # fmt: skip
