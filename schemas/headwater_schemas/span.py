"""An OpenTelemetry span, cut down to what the traces stage needs and freed of its dialect."""

from typing import Any, Literal

from headwater_schemas.record import Record

SpanKind = Literal[
    "llm",  # a model call
    "usage",  # of no known kind, but with a model and token counts: a call, unless its children made the calls
    "tool",
    "handoff",  # says outright that control passes to `to_agent`
    "agent",  # an agent's turn, or something that only wraps turns
    "message",  # puts a message on a bus; whoever takes it links back here
    "structure",  # understood, and no event: chains, workflows, retrievers, an agent's creation
    "note",  # what a log record or an inner span says of its parent; a call, if no span reports that call
    "score",  # an evaluation of its parent, or of the response that it names
    "unknown",  # not understood
]


class Span(Record, kw_only=True, omit_defaults=True, gc=False):
    """Content is kept only as hashes, and every text is cut to a name's length. Ids are lower-case hex."""

    trace_id: str
    span_id: str
    parent_id: str | None = None
    # The parent is in another process, which may never export it to us.
    remote_parent: bool = False
    # The trace and span of its link, if it has exactly one.
    link: tuple[str, str] | None = None
    started_at: float
    ended_at: float
    arrived: float = 0.0
    # Its request was in order of ending and reaches back to its start, so its descendants came with it.
    whole: bool = False

    name: str = ""
    kind: SpanKind = "unknown"
    scope: str = ""
    service: str | None = None
    version: str | None = None
    task_type: str | None = None
    # Set by the application, or by an export from Headwater.
    run_id: str | None = None
    # A conversation, which can hold many runs, and an AutoGen team.
    thread: str | None = None
    team: str | None = None
    # By the name of the event's field: `environment`, `session_id`, `user_id`, `tenant` and `app_run_id`.
    labels: dict[str, str] | None = None

    agent: str | None = None
    # It runs tools for whichever agent called a model last, as a graph's tool node does.
    serves_last_caller: bool = False
    # LangGraph: the step of the outermost graph, and the task that is this agent's turn.
    graph_step: int | None = None
    turn: str | None = None

    failed: bool = False
    # It stopped to wait for a person.
    paused: bool = False
    error_class: str | None = None
    detail: str | None = None

    model: str | None = None
    provider: str | None = None
    response_id: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    ttft_ms: float | None = None
    prompt_version: str | None = None
    tools: list[str] | None = None
    params: dict[str, Any] | None = None
    cache_write_1h_tokens: int | None = None
    service_tier: str | None = None
    cache_hit: bool | None = None
    operation: str | None = None
    reason: str | None = None
    # On a model call, None means that the answer was not seen.
    flags: list[str] | None = None
    # The name and arguments' hash of each tool that the model asked for and was not offered.
    unknown_tools: list[tuple[str, str | None]] | None = None
    score: float | None = None

    tool: str | None = None
    args_hash: str | None = None
    result_hash: str | None = None
    # On a tool, this is only what its name suggests: `transfer_to_savings` may move money.
    to_agent: str | None = None

    # In an export from Headwater, the event that this span stands for, as JSON.
    event: str | None = None


class SpanCount(Record, kw_only=True):
    """How many spans of one sort arrived in a minute, so far. A later row replaces an earlier one."""

    TABLE = "span_counts_stored"

    minute: float
    scope: str
    kind: str
    # Only for spans that were not understood.
    name: str
    spans: int
