"""What a stream's event does to its agent."""

from typing import Final

from headwater_processors.live import health
from headwater_processors.live.agent import Agent, LiveStream
from headwater_processors.live.spikes import Spike
from headwater_processors.live.stream import TROUBLED
from headwater_processors.live.transitions import apply
from headwater_schemas.event import Event
from headwater_schemas.rules.live import LiveRules

MAX_LATENCIES: Final = 20
MAX_CHANGES: Final = 100


def follow(agent: Agent, stream: LiveStream, event: Event, rules: LiveRules) -> tuple[Spike | None, int]:
    """Apply a stream's event. Returns any fresh evidence of a spike, and of thrash as a number of changes."""
    before, requests = stream.state, stream.requests
    tokens = apply(stream, event)
    changes = 0
    if event.type == "sample":
        _take_sample(agent, stream, event)
        if stream.state != before and (before in TROUBLED or stream.state in TROUBLED):
            recent = [ts for ts in stream.changes[1 - MAX_CHANGES :] if abs(event.ts - ts) <= rules.thrash_window]
            stream.changes = [*recent, event.ts]
            changes = len(stream.changes)
    if event.type == "start" or (stream.state == "complete" and before != "complete"):
        note_meter(agent, stream)
        stream.watch.end_request(agent.usual if requests <= 1 else None)
        stream.sampled_rate = None
    if event.type in ("start", "tool_end") and stream.phase == "thinking":
        stream.awaited_ts = stream.phase_ts
        stream.progress = None if event.type == "start" else stream.progress
    if stream.state != before:
        agent.state, agent.state_at, agent.progress = stream.state, stream.state_at, stream.progress
    return None if tokens is None else _take_output(agent, stream, event, tokens, rules), changes


def _take_sample(agent: Agent, stream: LiveStream, event: Event) -> None:
    if event.latency_ms is not None:
        agent.latencies = [*agent.latencies[1 - MAX_LATENCIES :], event.latency_ms]
    if event.confidence is not None:
        agent.confidence = event.confidence
    if event.progress is not None:
        agent.progress = stream.progress = event.progress


def _take_output(agent: Agent, stream: LiveStream, event: Event, tokens: float, rules: LiveRules) -> Spike | None:
    watch = stream.watch
    if stream.gap is not None and stream.gap < 0:
        # What was measured without these tokens is too low to compare anything with.
        watch.end_request(None)
        return None
    stream.output_at = event.arrived
    if tokens and stream.awaited_ts is not None and event.ts >= stream.awaited_ts:
        agent.ttft_ms, stream.awaited_ts = round(1000 * (event.ts - stream.awaited_ts), 3), None
    spike = watch.add(tokens, stream.gap, stream.requests, agent.usual, rules)
    if event.type == "sample" and event.tokens_rate is not None:
        stream.sampled_rate = event.tokens_rate
        spike = watch.add_sample(event.tokens_rate, agent.usual, rules) or spike
    return spike._replace(is_long=agent.usual.is_long(watch.meter.whole.tokens)) if spike else None


def note_meter(agent: Agent, stream: LiveStream) -> None:
    meter = stream.watch.meter
    if meter.recent.seconds:
        agent.stream_rate = meter.recent.rate
        agent.gap = meter.gap if stream.counted else agent.gap
    stability = health.stability_score([span.rate for span in meter.spans[-8:]])
    agent.stability = agent.stability if stability is None else stability
