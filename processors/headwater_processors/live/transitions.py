"""What one event does to a stream.

Events may come out of order, so each change is kept with its `ts`, and an older event never undoes a newer one.
"""

from typing import Final

from headwater_processors.live.stream import TROUBLED, Stream
from headwater_schemas.event import Event, StreamState

MAX_OPEN_TOOLS: Final = 64
# A sender may flush its last tokens just after `finish`.
STRAGGLER_SECONDS: Final = 1.0
# Requests that had been silent for this long when another starts are taken to have ended without a `finish`.
ABANDONED_SECONDS: Final = 4.0


def is_open(stream: Stream) -> bool:
    state = stream.state
    return state != "complete" and state != "idle"


def apply(stream: Stream, event: Event) -> float | None:
    """Take one of `STREAM_TYPES` or `run_end`. If it measures output, set `gap` and return the tokens."""
    kind, ts = event.type, event.ts
    stream.seen_ts, stream.seen_at = ts, event.arrived
    tokens = None
    if kind == "tokens":
        tokens = _take_tokens(stream, event)
    elif ts > stream.ended_ts or (ts == stream.ended_ts and _follows_end(stream, kind)):
        if event.total is not None:
            _advance_total(stream, event.total, ts)
        tokens = _take_other(stream, event)
    state = stream.trouble or ("waiting" if stream.tools and not stream.declared else stream.phase)
    if state != stream.state:
        stream.state, stream.state_at = state, event.arrived
    return tokens


def _follows_end(stream: Stream, kind: str) -> bool:
    """Whether an event with the same `ts` as the stream's end belongs after it."""
    return stream.phase != "complete" or kind in ("finish", "run_end") or (kind == "start" and stream.started_ts > 0)


def _take_other(stream: Stream, event: Event) -> float | None:
    kind, ts = event.type, event.ts
    if kind == "sample":
        return _take_sample(stream, event)
    if kind == "start":
        _start(stream, ts)
    elif kind == "finish" or kind == "run_end":
        stream.requests = max(0, stream.requests - 1) if kind == "finish" else 0
        _end(stream, ts)
    elif kind == "error":
        stream.between_turns = True
    elif ts >= stream.started_ts:
        (_open_tool if kind == "tool_start" else _close_tool)(stream, ts, event.tool)
    return None


def _enter(stream: Stream, phase: StreamState, ts: float, declared: bool = False) -> None:
    if ts >= stream.phase_ts:
        stream.phase, stream.phase_ts, stream.declared = phase, ts, declared


def _start(stream: Stream, ts: float) -> None:
    if stream.phase != "thinking" and not stream.tools and ts - stream.phase_ts > ABANDONED_SECONDS:
        stream.requests = 0
    stream.requests = max(1, stream.requests + (not stream.between_turns))
    stream.between_turns = False
    if ts >= stream.started_ts:
        stream.started_ts = ts
        if stream.tools:
            stream.tools = [mark for mark in stream.tools if mark[0] > ts]
        stream.measured_ts = None
        _enter(stream, "thinking", ts)


def _end(stream: Stream, ts: float) -> None:
    stream.ended_ts = ts
    if stream.tools or stream.unmatched_ends:
        stream.tools = [mark for mark in stream.tools if mark[0] > ts]
        stream.unmatched_ends = [mark for mark in stream.unmatched_ends if mark[0] > ts]
    if ts >= stream.started_ts and not stream.tools:
        stream.phase, stream.phase_ts, stream.declared = "complete", ts, False
        stream.trouble = stream.measured_ts = None


def _open_tool(stream: Stream, ts: float, name: str | None) -> None:
    ends = [mark for mark in stream.unmatched_ends if mark[0] >= ts and _same_tool(mark[1], name)]
    if ends:
        stream.unmatched_ends.remove(ends[0])
    elif len(stream.tools) < MAX_OPEN_TOOLS:
        stream.tools.append((ts, name))
        stream.tools.sort(key=lambda mark: mark[0])
    _enter(stream, "thinking", ts)


def _close_tool(stream: Stream, ts: float, name: str | None) -> None:
    begun = [mark for mark in stream.tools if mark[0] <= ts and _same_tool(mark[1], name)]
    if begun:
        stream.tools.remove(begun[-1])
    else:
        stream.unmatched_ends = [*stream.unmatched_ends[1 - MAX_OPEN_TOOLS :], (ts, name)]
    if is_open(stream) and ts >= stream.phase_ts:
        _enter(stream, "thinking", ts)
        stream.measured_ts, stream.between_turns = None, True


def _take_tokens(stream: Stream, event: Event) -> float | None:
    ts, count = event.ts, event.count
    if event.total is not None:
        added = _advance_total(stream, event.total, ts)
        count = added if count is None else count
    if count == 0 or (stream.phase == "complete" and ts < stream.ended_ts + STRAGGLER_SECONDS):
        return None
    _enter(stream, "active", ts)
    stream.counted, stream.between_turns = True, False
    _measure(stream, ts)
    if count is None:
        stream.gap = None
    return count or 1


def _advance_total(stream: Stream, total: int, ts: float) -> int | None:
    """The tokens that a cumulative total adds. None when a new count began, and so the number is unknown."""
    before = stream.total
    if ts < stream.total_ts or (ts == stream.total_ts and before is not None and total < before):
        return 0
    stream.total, stream.total_ts = total, ts
    if before is None or total == 0:
        stream.measured_ts = None
        return 0
    return total - before if total >= before else None


def _take_sample(stream: Stream, event: Event) -> float | None:
    ts, rate = event.ts, event.tokens_rate
    if event.state is not None:
        _declare(stream, event.state, ts)
    elif rate and stream.phase == "thinking":
        _enter(stream, "active", ts)
    if rate is None or stream.counted or stream.state == stream.phase == "complete":
        return None
    _measure(stream, ts)
    return rate * stream.gap if stream.gap and stream.gap > 0 else rate * (stream.gap is None)


def _declare(stream: Stream, state: StreamState, ts: float) -> None:
    if ts < stream.sampled_ts:
        return
    stream.sampled_ts = ts
    stream.trouble = state if state in TROUBLED else None
    if state == "complete":
        stream.requests = 0
        _end(stream, ts)
    elif stream.trouble is None:
        _enter(stream, state, ts, declared=True)


def _measure(stream: Stream, ts: float) -> None:
    before = stream.measured_ts
    stream.gap = None if before is None else ts - before
    if before is None or ts > before:
        stream.measured_ts = ts


def _same_tool(one: str | None, other: str | None) -> bool:
    return one == other or one is None or other is None
