"""Whether an event shows that its stream is alive, and since when a stream has been silent."""

from statistics import median
from typing import Final

from headwater_processors.live.silence import Approval, Run, WatchedStream
from headwater_processors.live.transitions import apply, is_open
from headwater_schemas.event import Event
from headwater_schemas.rules.live import LiveRules

# The stream's own usual rate is the median of its first few stretches, so that a later runaway cannot raise it.
STRETCH_SECONDS: Final = 1.5
STRETCHES: Final = 7
# The first output after a pause may be too little to judge by.
RESUME_GRACE: Final = 2.0
MAX_APPROVALS: Final = 64


def limit_of(stream: WatchedStream, rules: LiveRules) -> float:
    """How long this open stream may be silent. A troubled one gets the time of a wait or of thought."""
    if stream.state == "active":
        return rules.stall_active
    return rules.stall_waiting if is_waiting(stream) else rules.stall_thinking


def follow(stream: WatchedStream, event: Event, rules: LiveRules) -> bool:
    """Apply the event, and say whether it is a sign of life."""
    before = stream.state
    tokens = apply(stream, event)
    alive = stream.state != before or event.type in ("start", "tool_start", "tool_end")
    if tokens:
        alive = _is_real_output(stream, tokens, rules) or alive
    if alive:
        stream.alive_at, stream.alive_ts, stream.trickled = event.arrived, max(stream.alive_ts, event.ts), 0.0
    return alive


def _is_real_output(stream: WatchedStream, tokens: float, rules: LiveRules) -> bool:
    if stream.gap is None or stream.state != "active":
        return True
    gap, usual = max(0.0, stream.gap), stream.agent_rate or stream.own_rate
    if len(stream.stretch_rates) < STRETCHES:
        _learn(stream, tokens, gap)
    if usual is None:
        return True
    limit, elapsed = rules.stall_active, (stream.measured_ts or stream.seen_ts) - stream.alive_ts
    if not stream.trickled and stream.stalled_since is None:
        stream.grace_until = stream.seen_at + RESUME_GRACE
    if elapsed > limit:
        # Keep about one limit's worth, or a long trickle would add up to real output.
        stream.trickled *= max(0.0, 1 - gap / limit)
    stream.trickled += tokens
    stream.trickle_rate = stream.trickled / max(1e-6, min(elapsed, limit))
    return stream.trickle_rate >= rules.trickle_share * usual


def _learn(stream: WatchedStream, tokens: float, gap: float) -> None:
    stream.stretch_tokens += tokens
    stream.stretch_seconds += gap
    if stream.stretch_seconds >= STRETCH_SECONDS:
        rate = stream.stretch_tokens / stream.stretch_seconds
        stream.stretch_tokens = stream.stretch_seconds = 0.0
        if not stream.trickled:
            stream.stretch_rates.append(rate)
            stream.own_rate = median(stream.stretch_rates) if len(stream.stretch_rates) > 1 else None


def note_output(run: Run, agent: str, at: float) -> None:
    if agent != run.producer:
        run.producer, run.other_produced_at = agent, run.produced_at
    run.produced_at = at


def silent_since(run: Run, agent: str, stream: WatchedStream) -> float | None:
    """When the stream's silence began to count. None while it cannot stall."""
    if not is_open(stream) or (run.pending and awaits_person(run, agent, stream)):
        return None
    if is_waiting(stream):
        return max(stream.alive_at, run.other_produced_at if agent == run.producer else run.produced_at)
    return stream.alive_at


def is_waiting(stream: WatchedStream) -> bool:
    return stream.state == "waiting" or (stream.trouble is not None and bool(stream.tools))


def note_approval(run: Run, event: Event) -> None:
    new = Approval(event.ts, event.arrived, event.agent, event.id, event.tool)
    if event.decision == "requested":
        if not any(new.matches(each) and each.ts >= new.ts for each in run.decisions):
            run.pending = [*run.pending[1 - MAX_APPROVALS :], new]
        return
    held = [stream for agent, stream in run.streams.items() if awaits_person(run, agent, stream)]
    run.pending = [each for each in run.pending if not new.matches(each)]
    run.decisions = [*run.decisions[1 - MAX_APPROVALS :], new]
    for stream in held:
        stream.alive_at = event.arrived


def awaits_person(run: Run, agent: str, stream: WatchedStream) -> bool:
    """Any wait in the run does, and so does an agent whose last act was to ask."""
    return any(is_waiting(stream) or (each.agent == agent and each.at >= stream.alive_at) for each in run.pending)
