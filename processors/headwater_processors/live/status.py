"""An agent's streams and signals, rolled up into its status."""

from statistics import fmean
from typing import Final

from headwater_processors.live import health
from headwater_processors.live.agent import Agent
from headwater_processors.live.following import note_meter
from headwater_processors.live.transitions import is_open
from headwater_schemas.event import StreamState
from headwater_schemas.rules.live import LiveRules
from headwater_schemas.status import AgentStatus

# The error rate is over about this many of the latest operations.
OPERATIONS_REMEMBERED: Final = 100
# The learned band, as shares of the agent's slow and fast requests.
BAND_LOW: Final = 0.5
BAND_HIGH: Final = 1.5

_URGENCY: Final[tuple[StreamState, ...]] = (
    "stuck",
    "hallucinating",
    "active",
    "thinking",
    "waiting",
    "idle",
    "complete",
)


def status_of(agent: Agent, project: str, name: str, now: float, rules: LiveRules) -> AgentStatus:
    status = AgentStatus(
        project=project,
        agent=name,
        at=now,
        last_seen=agent.seen_at,
        state=agent.state,
        state_since=agent.state_at,
        progress=agent.progress,
        ttft_ms=agent.ttft_ms,
        errors=agent.errors,
    )
    _roll_up(agent, status, now)
    _add_health(agent, status, rules)
    return status


def _roll_up(agent: Agent, status: AgentStatus, now: float) -> None:
    # Most have ended, and are only remembered for their late events.
    unended = [stream for stream in agent.streams.values() if stream.state != "complete"]
    streams = [stream for stream in unended if is_open(stream)]
    if streams:
        shown = min(streams, key=lambda stream: (_URGENCY.index(stream.state), stream.state_at))
        note_meter(agent, shown)
        status.state, status.state_since, status.open_streams = shown.state, shown.state_at, len(streams)
        status.tool = shown.tool or next((stream.tool for stream in streams if stream.tool), None)
        reported = [stream.progress for stream in streams if stream.progress is not None]
        status.progress = fmean(reported) if reported else None
    rates = [(stream, rate) for stream in unended if (rate := stream.rate(now)) is not None]
    if active := [rate / max(1, stream.requests) for stream, rate in rates if stream.state == "active"]:
        agent.stream_rate = fmean(active)
    has_rested = (agent.stream_rate is not None and status.state != "active") or any(
        stream.output_at and stream.state == "complete" for stream in agent.streams.values()
    )
    if rates or has_rested:
        status.token_rate = round(sum(rate for _, rate in rates), 2)
    status.token_gap_ms = agent.gap and round(1000 * agent.gap, 1)


def _add_health(agent: Agent, status: AgentStatus, rules: LiveRules) -> None:
    peaks = agent.usual.peaks or [peak for stream in agent.streams.values() if (peak := stream.watch.meter.peak)]
    slow, fast = agent.usual.low or min(peaks, default=None), agent.usual.high or max(peaks, default=None)
    status.rate_low = rules.rate_low or (slow and round(min(slow, rules.rate_high or slow) * BAND_LOW, 2))
    status.rate_high = rules.rate_high or (fast and round(max(fast, rules.rate_low or fast) * BAND_HIGH, 2))
    status.health_rate = health.rate_score(agent.stream_rate, status.rate_low, status.rate_high)
    status.health_stability = agent.stability
    status.latency_trend = health.latency_trend(agent.latencies)
    status.health_latency = health.latency_score(status.latency_trend)
    if agent.recent_operations > OPERATIONS_REMEMBERED:
        agent.recent_errors *= OPERATIONS_REMEMBERED / agent.recent_operations
        agent.recent_operations = OPERATIONS_REMEMBERED
    if agent.recent_operations:
        status.error_rate = round(agent.recent_errors / agent.recent_operations, 4)
    status.health_errors = health.error_score(agent.recent_errors, agent.recent_operations)
    status.hallucination_risk = None if agent.confidence is None else round(1 - agent.confidence, 4)
    parts = (status.health_rate, status.health_stability, status.health_latency, status.health_errors)
    status.health_before_findings = health.overall_health(parts, status.hallucination_risk)
