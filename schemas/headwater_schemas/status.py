"""What an agent is doing now."""

from headwater_schemas.event import StreamState
from headwater_schemas.record import Record


class AgentStatus(Record, kw_only=True, omit_defaults=True):
    """An agent's streams, rolled up, as of `at`. What the agent never supplied is None."""

    TABLE = "agent_series_stored"

    agent: str
    # The stage's clock, and the arrival of the agent's latest event.
    at: float
    last_seen: float

    # Of several streams, the state that most needs a look, and since when it has held.
    state: StreamState | None = None
    state_since: float | None = None
    open_streams: int = 0
    # Tokens a second, over all open streams.
    token_rate: float | None = None
    # The band that one stream's rate is expected to stay in.
    rate_low: float | None = None
    rate_high: float | None = None
    ttft_ms: float | None = None
    token_gap_ms: float | None = None
    tool: str | None = None
    progress: float | None = None
    errors: int = 0

    # From 0 to 100. Open findings come from other stages too, so they are subtracted when it is read.
    health_before_findings: float | None = None
    # Its parts, each from 0 to 100, where more is better.
    health_rate: float | None = None
    health_stability: float | None = None
    health_latency: float | None = None
    health_errors: float | None = None
    # From 0 to 1, where more is worse.
    hallucination_risk: float | None = None
    error_rate: float | None = None
    # Recent latency as a multiple of the usual.
    latency_trend: float | None = None
