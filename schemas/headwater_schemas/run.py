"""The summary of a run. None means unknown, never zero."""

from typing import Any, Literal

from msgspec import Struct, field

from headwater_schemas.record import Record


class AgentFigures(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One agent's own work in one run, children excluded. Counts and times are sums over the run."""

    started_at: float
    ended_at: float
    turns: int = 0
    failed_turns: int = 0
    # Time in its turns; in its calls, for an agent that sends no `step`.
    latency_ms: float | None = None
    llm_calls: int = 0
    llm_errors: int = 0
    llm_ms: float | None = None
    # The mean over the calls that gave one.
    ttft_ms: float | None = None
    ttft_calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: float | None = None
    tool_calls: int = 0
    tool_errors: int = 0
    tool_ms: float | None = None
    # Each tool's calls and errors.
    by_tool: dict[str, tuple[int, int]] = field(default_factory=dict)
    retries: int = 0
    # The configuration of its first turn; the model is its first call's if no step names one.
    model: str | None = None
    prompt_version: str | None = None
    tools: list[str] | None = None
    params: dict[str, Any] | None = None
    # How many of its calls and turns had each flag.
    flags: dict[str, int] | None = None


class HandoffFigures(Struct, kw_only=True, omit_defaults=True, gc=False):
    """All handoffs from one agent to another in one run. Sizes and waits are sums."""

    sender: str
    receiver: str
    count: int = 1
    payload_tokens: int | None = None
    wait_ms: float | None = None
    unanswered: int = 0
    # No `handoff` event said so: one turn followed the other.
    inferred: bool = False


class Turn(Struct, omit_defaults=True, gc=False):
    """A node of a run's graph: one step, or a stretch of calls by an agent that sends no steps.

    Turns refer to each other by their place in `RunSummary.graph`.
    """

    agent: str
    started_at: float
    ended_at: float
    span_id: str | None = None
    parent_id: str | None = None
    failed: bool = False
    # The turn that this one ran inside, and the turns beside it that it followed.
    parent: int | None = None
    after: tuple[int, ...] = ()
    # How much of its time went to the turns inside it.
    nested_ms: float = 0.0


class Branch(Struct, gc=False):
    turns: list[int]
    duration_ms: float
    # From its end to the end of the last branch.
    wait_ms: float


class ParallelGroup(Struct, gc=False):
    """Branches that overlapped in time. Efficiency is their summed time over wall time times their number."""

    branches: list[Branch]
    wall_ms: float
    efficiency: float
    # The turn that came after them all.
    join: int | None = None


class RunSummary(Record, kw_only=True):
    TABLE = "runs_stored"

    run_id: str
    # The runs stage's clock when it closed the run. `started_at` and `ended_at` are the run's own times.
    arrived: float
    started_at: float
    ended_at: float
    # Above 1 when events came after the run was closed. Only the first is an observation for drift.
    revision: int = 1
    # Not a real run, but a block of calls from an agent that sends no run id.
    block: bool = False
    task_type: str | None = None
    version: str | None = None
    # `unfinished` is a run that was still open when its file ended.
    outcome: Literal["ok", "error", "abandoned", "unfinished"]
    reason: str | None = None
    score: float | None = None
    wall_ms: float
    cost_usd: float | None = None
    events: int = 0
    turns: int = 0
    # Agents in the order that their turns began.
    route: list[str] = field(default_factory=list)
    agents: dict[str, AgentFigures] = field(default_factory=dict)
    handoffs: list[HandoffFigures] = field(default_factory=list)
    # None unless branches ran in parallel.
    slowest_branch_ms: float | None = None
    join_wait_ms: float | None = None
    parallel_efficiency: float | None = None
    parallel: list[ParallelGroup] = field(default_factory=list)
    # Turns in order of their start. `truncated` says that a very long run's later turns are left out.
    graph: list[Turn] = field(default_factory=list)
    truncated: bool = False
    critical_path: list[int] = field(default_factory=list)
    critical_path_ms: float | None = None

    # The agent of its first event.
    agent: str = ""
    goal: str | None = None
    # Its first event, by which lists order it, and the end of revision 1, by which rates count it. Neither moves.
    listed_at: float = 0.0
    filed_at: float = 0.0
    # The revision before this one, so that whoever adds runs up can take it out again.
    supersedes: "RunSummary | None" = None
    # It arrived long after it ended.
    historic: bool = False
    # The failure modes found in it.
    codes: list[str] = field(default_factory=list)

    llm_calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    tool_calls: int = 0
    tool_errors: int = 0
    retries: int = 0
    # Successful tool calls that did again, with the same result, what an earlier one did.
    repeated_calls: int = 0
    plans: int = 0
    recoveries: int = 0
    verifications: int = 0
    verifications_passed: int = 0
    # Approvals and escalations.
    interventions: int = 0
    memory_reads_rated: int = 0
    memory_reads_relevant: int = 0
    # Something failed on the way; and the run dealt with it and ended well.
    troubled: bool = False
    recovered: bool = False

    # Like the task type and the version, each is the first that any of its events gave.
    service: str | None = None
    environment: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    tenant: str | None = None
    app_run_id: str | None = None
    # The distinct flags of its calls and turns, in the order in which they came.
    flags: list[str] = field(default_factory=list)
    # Where a run that failed or was abandoned went wrong, and in what words.
    failed_agent: str | None = None
    failed_tool: str | None = None
    error: str | None = None


class OpenRun(Record, kw_only=True):
    """Holds a run's place in lists until its summary replaces it."""

    TABLE = "runs_stored"

    run_id: str
    arrived: float
    listed_at: float
    started_at: float
    ended_at: float
    agent: str
    task_type: str | None
    version: str | None
    outcome: Literal["open"] = "open"
    revision: Literal[0] = 0
    service: str | None = None
    environment: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    tenant: str | None = None
    app_run_id: str | None = None
    flags: list[str] = field(default_factory=list)
    failed_agent: None = None
    failed_tool: None = None
    error: None = None


class RunSize(Struct, frozen=True, array_like=True, gc=False):
    calls: float = 0
    tokens: float = 0
    cost_usd: float = 0.0
    wall_ms: float = 0.0


class RunProgress(Record, kw_only=True):
    """How large a run that is still going has grown, for the stage that knows what is usual."""

    run_id: str
    arrived: float
    # Its first agent, and the one that has made the most calls.
    agent: str
    busiest: str
    # Those that a finding about the run carries.
    labels: dict[str, str]
    size: RunSize
    historic: bool = False
