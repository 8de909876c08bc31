"""Runs added up by the hour, so that a rate over many runs reads few rows."""

from msgspec import Struct, field

from headwater_schemas.record import Record

# Bucket n of `RunTotals.wall_buckets` holds wall times from 2^(n/8) - 1 ms up to the next.
BUCKETS_PER_DOUBLING = 8


class AgentTotals(Struct, gc=False):
    runs: int = 0
    turns: int = 0
    failed_turns: int = 0
    llm_calls: int = 0
    llm_errors: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    retries: int = 0
    input_tokens: float = 0.0
    output_tokens: float = 0.0
    cost_usd: float = 0.0
    priced_runs: int = 0
    latency_ms: float = 0.0
    timed_runs: int = 0


class HandoffTotals(Struct, gc=False):
    sender: str
    receiver: str
    runs: int = 0
    count: int = 0
    unanswered: int = 0
    inferred: int = 0
    # Each sum, and how many handoffs it is over.
    payload_tokens: float = 0.0
    sized: int = 0
    wait_ms: float = 0.0
    timed: int = 0


class RunTotals(Record, kw_only=True, gc=False):
    """A share of the runs of one task type and version that ended in one hour. The hour is the sum of its parts.

    A part is written again as it grows. It can be negative, where it takes back a run that was revised.
    """

    TABLE = "run_totals_stored"

    hour: float
    task_type: str
    version: str
    part: str
    revision: int = 0
    arrived: float = 0.0
    runs: int = 0
    succeeded: int = 0
    abandoned: int = 0
    turns: int = 0
    llm_calls: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    retries: int = 0
    repeated_calls: int = 0
    troubled: int = 0
    recovered: int = 0
    planned: int = 0
    replanned: int = 0
    verifications: int = 0
    verifications_passed: int = 0
    intervened: int = 0
    memory_reads_rated: int = 0
    memory_reads_relevant: int = 0
    input_tokens: float = 0.0
    output_tokens: float = 0.0
    cost_usd: float = 0.0
    priced_runs: int = 0
    score: float = 0.0
    scored_runs: int = 0
    wall_ms: float = 0.0
    wall_buckets: dict[int, int] = field(default_factory=dict)
    agents: dict[str, AgentTotals] = field(default_factory=dict)
    handoffs: dict[str, HandoffTotals] = field(default_factory=dict)
