"""The state of one stream: one agent's output in one run.

Events may come out of order, so each change is kept with its `ts`, and an older event never undoes a newer one.
Fields that end in `_ts` are on the sender's clock, and those that end in `_at` are arrivals.
"""

from msgspec import Struct, field

from headwater_schemas.event import Event, StreamState

STREAM_FIELDS = (
    "run_id", "detail", "tool", "count", "total", "tokens_rate", "progress", "state", "latency_ms", "confidence",
)  # fmt: skip
STREAM_TYPES = frozenset({"start", "tokens", "tool_start", "tool_end", "error", "finish", "sample"})
TROUBLED = frozenset({"stuck", "hallucinating"})

MAX_STREAMS = 100_000
MAX_OPEN_TOOLS = 64
# How long a stream that is not open is remembered, so that a late event does not reopen it.
LINGER = 60.0
# A sender may flush its last tokens just after `finish`.
STRAGGLER_SECONDS = 1.0
# Requests that had been silent for this long when another starts are taken to have ended without a `finish`.
ABANDONED_SECONDS = 4.0
HISTORIC_AFTER = 900.0

ToolMark = tuple[float, str | None]


class Stream(Struct, kw_only=True, omit_defaults=True):
    # Names its timers.
    key: str
    first_ts: float
    first_at: float
    seen_ts: float = 0.0
    seen_at: float = 0.0

    state: StreamState = "idle"
    state_at: float = 0.0
    # What the state would be without open tools or trouble. A sample declares it, which overrides the tools.
    phase: StreamState = "idle"
    phase_ts: float = 0.0
    declared: bool = False
    trouble: StreamState | None = None
    sampled_ts: float = 0.0

    started_ts: float = 0.0
    ended_ts: float = 0.0
    # Requests that share the stream, as parallel calls in one run do.
    requests: int = 0
    # After a tool or an error, a `start` is the same request's next turn.
    between_turns: bool = False
    tools: list[ToolMark] = field(default_factory=list)
    unmatched_ends: list[ToolMark] = field(default_factory=list)

    total: int | None = None
    total_ts: float = 0.0
    # Once tokens are counted, sampled rates would count them twice.
    counted: bool = False
    measured_ts: float | None = None
    # The seconds in which the latest output was made: None if unknown, and negative if it came late.
    gap: float | None = None

    @property
    def is_open(self) -> bool:
        return self.state != "complete" and self.state != "idle"

    @property
    def tool(self) -> str | None:
        """The innermost open tool."""
        return self.tools[-1][1] if self.tools else None

    @property
    def historic(self) -> bool:
        """Whether this is backfill. A sender whose clock is merely behind sends at the pace of its events."""
        arriving_for = self.seen_at - self.first_at
        paced = arriving_for >= max(2.0, (self.seen_ts - self.first_ts) / 2)
        return self.seen_at - self.seen_ts > HISTORIC_AFTER and not paced

    def apply(self, event: Event) -> float | None:
        """Take one of `STREAM_TYPES` or `run_end`. If it measures output, set `gap` and return the tokens."""
        kind, ts = event.type, event.ts
        self.seen_ts, self.seen_at = ts, event.arrived
        tokens = None
        if kind == "tokens":
            tokens = self._take_tokens(event)
        elif ts > self.ended_ts or (ts == self.ended_ts and self._follows_end(kind)):
            if event.total is not None:
                self._advance_total(event.total, ts)
            tokens = self._take_other(event)
        state = self.trouble or ("waiting" if self.tools and not self.declared else self.phase)
        if state != self.state:
            self.state, self.state_at = state, event.arrived
        return tokens

    def _follows_end(self, kind: str) -> bool:
        """Whether an event with the same `ts` as the stream's end belongs after it."""
        return self.phase != "complete" or kind in ("finish", "run_end") or (kind == "start" and self.started_ts > 0)

    def _take_other(self, event: Event) -> float | None:
        kind, ts = event.type, event.ts
        if kind == "sample":
            return self._take_sample(event)
        if kind == "start":
            self._start(ts)
        elif kind == "finish" or kind == "run_end":
            self.requests = max(0, self.requests - 1) if kind == "finish" else 0
            self._end(ts)
        elif kind == "error":
            self.between_turns = True
        elif ts >= self.started_ts:
            (self._open_tool if kind == "tool_start" else self._close_tool)(ts, event.tool)
        return None

    def _enter(self, phase: StreamState, ts: float, declared: bool = False) -> None:
        if ts >= self.phase_ts:
            self.phase, self.phase_ts, self.declared = phase, ts, declared

    def _start(self, ts: float) -> None:
        if self.phase != "thinking" and not self.tools and ts - self.phase_ts > ABANDONED_SECONDS:
            self.requests = 0
        self.requests = max(1, self.requests + (not self.between_turns))
        self.between_turns = False
        if ts >= self.started_ts:
            self.started_ts = ts
            self.tools = [mark for mark in self.tools if mark[0] > ts]
            self.measured_ts = None
            self._enter("thinking", ts)

    def _end(self, ts: float) -> None:
        self.ended_ts = ts
        self.tools = [mark for mark in self.tools if mark[0] > ts]
        self.unmatched_ends = [mark for mark in self.unmatched_ends if mark[0] > ts]
        if ts >= self.started_ts and not self.tools:
            self.phase, self.phase_ts, self.declared = "complete", ts, False
            self.trouble = self.measured_ts = None

    def _open_tool(self, ts: float, name: str | None) -> None:
        ends = [mark for mark in self.unmatched_ends if mark[0] >= ts and _same_tool(mark[1], name)]
        if ends:
            self.unmatched_ends.remove(ends[0])
        elif len(self.tools) < MAX_OPEN_TOOLS:
            self.tools.append((ts, name))
            self.tools.sort(key=lambda mark: mark[0])
        self._enter("thinking", ts)

    def _close_tool(self, ts: float, name: str | None) -> None:
        begun = [mark for mark in self.tools if mark[0] <= ts and _same_tool(mark[1], name)]
        if begun:
            self.tools.remove(begun[-1])
        else:
            self.unmatched_ends = [*self.unmatched_ends[1 - MAX_OPEN_TOOLS :], (ts, name)]
        if self.is_open and ts >= self.phase_ts:
            self._enter("thinking", ts)
            self.measured_ts, self.between_turns = None, True

    def _take_tokens(self, event: Event) -> float | None:
        ts, count = event.ts, event.count
        if event.total is not None:
            added = self._advance_total(event.total, ts)
            count = added if count is None else count
        if count == 0 or (self.phase == "complete" and ts < self.ended_ts + STRAGGLER_SECONDS):
            return None
        self._enter("active", ts)
        self.counted, self.between_turns = True, False
        self._measure(ts)
        if count is None:
            self.gap = None
        return count or 1

    def _advance_total(self, total: int, ts: float) -> int | None:
        """The tokens that a cumulative total adds. None when a new count began, and so the number is unknown."""
        before = self.total
        if ts < self.total_ts or (ts == self.total_ts and before is not None and total < before):
            return 0
        self.total, self.total_ts = total, ts
        if before is None or total == 0:
            self.measured_ts = None
            return 0
        return total - before if total >= before else None

    def _take_sample(self, event: Event) -> float | None:
        ts, rate = event.ts, event.tokens_rate
        if event.state is not None:
            self._declare(event.state, ts)
        elif rate and self.phase == "thinking":
            self._enter("active", ts)
        if rate is None or self.counted or self.state == self.phase == "complete":
            return None
        self._measure(ts)
        return rate * self.gap if self.gap and self.gap > 0 else rate * (self.gap is None)

    def _declare(self, state: StreamState, ts: float) -> None:
        if ts < self.sampled_ts:
            return
        self.sampled_ts = ts
        self.trouble = state if state in TROUBLED else None
        if state == "complete":
            self.requests = 0
            self._end(ts)
        elif self.trouble is None:
            self._enter(state, ts, declared=True)

    def _measure(self, ts: float) -> None:
        before = self.measured_ts
        self.gap = None if before is None else ts - before
        if before is None or ts > before:
            self.measured_ts = ts


def _same_tool(one: str | None, other: str | None) -> bool:
    return one == other or one is None or other is None
