"""One agent's streams and signals, and their roll-up into a status."""

from statistics import fmean

from msgspec import Struct, field

from headwater_processors.live import health
from headwater_processors.live.spikes import Spike, SpikeWatch, Usual
from headwater_processors.live.stream import TROUBLED, Stream
from headwater_schemas.event import Event, StreamState
from headwater_schemas.rules.live import LiveRules
from headwater_schemas.status import AgentStatus

MAX_LATENCIES = 20
MAX_CHANGES = 100
# The error rate is over about this many of the latest operations.
OPERATIONS_REMEMBERED = 100
# Output that is this late, and three times later than usual, has stopped.
STOPPED_AFTER = 2.0
# The learned band, as shares of the agent's slow and fast requests.
BAND = (0.5, 1.5)

_URGENCY: tuple[StreamState, ...] = ("stuck", "hallucinating", "active", "thinking", "waiting", "idle", "complete")


class Alarm(Struct, array_like=True):
    """An open finding: the worst that it has reported, and the `ts` at which it will have been quiet long enough."""

    level: float
    quiet_ts: float
    is_long: bool = False


class LiveStream(Stream, kw_only=True, omit_defaults=True):
    watch: SpikeWatch = field(default_factory=SpikeWatch)
    # When it changed to or from trouble, within the thrash window.
    changes: list[float] = field(default_factory=list)
    alarms: dict[str, Alarm] = field(default_factory=dict)
    # The `ts` from which the first token is awaited.
    awaited_ts: float | None = None
    output_at: float = 0.0
    # When an event of it was last held, if that is known.
    held_at: float | None = None
    sampled_rate: float | None = None
    progress: float | None = None

    def rate(self, now: float) -> float | None:
        """Tokens a second now, or None before there is enough to tell."""
        meter = self.watch.meter
        if self.state == "complete" or self.awaited_ts is not None:
            return 0.0 if self.output_at else None
        if self.output_at and now - self.output_at > max(STOPPED_AFTER, 3 * (meter.gap or STOPPED_AFTER)):
            return 0.0
        if self.sampled_rate is not None and not self.counted:
            return self.sampled_rate
        return meter.recent.rate * max(1, self.requests) if meter.recent.seconds else None


class Agent(Struct, omit_defaults=True, gc=False):
    seen_at: float = 0.0
    # Whether a status is on its way, and when the last one went out.
    status_due: bool = False
    status_at: float = 0.0

    # By run id, with "" for the stream outside any run.
    streams: dict[str, LiveStream] = field(default_factory=dict)
    usual: Usual = field(default_factory=Usual)
    # Stream events that wait to be put in order, and until when they wait longer because one came too late.
    held: list[Event] = field(default_factory=list)
    disorderly_until: float = 0.0

    errors: int = 0
    recent_errors: float = 0.0
    recent_operations: float = 0.0
    latencies: list[float] = field(default_factory=list)
    confidence: float | None = None
    ttft_ms: float | None = None
    # The last that was known of any stream, for when none is open.
    state: StreamState | None = None
    state_at: float | None = None
    progress: float | None = None
    gap: float | None = None
    stream_rate: float | None = None
    stability: float | None = None

    def follow(self, stream: LiveStream, event: Event, rules: LiveRules) -> tuple[Spike | None, int]:
        """Apply a stream's event. Returns any fresh evidence of a spike, and of thrash as a number of changes."""
        before, requests = stream.state, stream.requests
        tokens = stream.apply(event)
        changes = 0
        if event.type == "sample":
            self._take_sample(stream, event)
            if stream.state != before and (before in TROUBLED or stream.state in TROUBLED):
                recent = [ts for ts in stream.changes[1 - MAX_CHANGES :] if abs(event.ts - ts) <= rules.thrash_window]
                stream.changes = [*recent, event.ts]
                changes = len(stream.changes)
        if event.type == "start" or (stream.state == "complete" and before != "complete"):
            self._note_meter(stream)
            stream.watch.end_request(self.usual if requests <= 1 else None)
            stream.sampled_rate = None
        if event.type in ("start", "tool_end") and stream.phase == "thinking":
            stream.awaited_ts = stream.phase_ts
            stream.progress = None if event.type == "start" else stream.progress
        if stream.state != before:
            self.state, self.state_at, self.progress = stream.state, stream.state_at, stream.progress
        return None if tokens is None else self._take_output(stream, event, tokens, rules), changes

    def _take_sample(self, stream: LiveStream, event: Event) -> None:
        if event.latency_ms is not None:
            self.latencies = [*self.latencies[1 - MAX_LATENCIES :], event.latency_ms]
        if event.confidence is not None:
            self.confidence = event.confidence
        if event.progress is not None:
            self.progress = stream.progress = event.progress

    def _take_output(self, stream: LiveStream, event: Event, tokens: float, rules: LiveRules) -> Spike | None:
        watch = stream.watch
        if stream.gap is not None and stream.gap < 0:
            # What was measured without these tokens is too low to compare anything with.
            watch.end_request(None)
            return None
        stream.output_at = event.arrived
        if tokens and stream.awaited_ts is not None and event.ts >= stream.awaited_ts:
            self.ttft_ms, stream.awaited_ts = round(1000 * (event.ts - stream.awaited_ts), 3), None
        spike = watch.add(tokens, stream.gap, stream.requests, self.usual, rules)
        if event.type == "sample" and event.tokens_rate is not None:
            stream.sampled_rate = event.tokens_rate
            spike = watch.add_sample(event.tokens_rate, self.usual, rules) or spike
        return spike._replace(is_long=self.usual.is_long(watch.meter.whole.tokens)) if spike else None

    def _note_meter(self, stream: LiveStream) -> None:
        meter = stream.watch.meter
        if meter.recent.seconds:
            self.stream_rate = meter.recent.rate
            self.gap = meter.gap if stream.counted else self.gap
        stability = health.stability_score([span.rate for span in meter.spans[-8:]])
        self.stability = self.stability if stability is None else stability

    def status(self, project: str, name: str, now: float, rules: LiveRules) -> AgentStatus:
        status = AgentStatus(
            project=project,
            agent=name,
            at=now,
            last_seen=self.seen_at,
            state=self.state,
            state_since=self.state_at,
            progress=self.progress,
            ttft_ms=self.ttft_ms,
            errors=self.errors,
        )
        self._roll_up(status, now)
        self._add_health(status, rules)
        return status

    def _roll_up(self, status: AgentStatus, now: float) -> None:
        # Most have ended, and are only remembered for their late events.
        unended = [stream for stream in self.streams.values() if stream.state != "complete"]
        streams = [stream for stream in unended if stream.is_open]
        if streams:
            shown = min(streams, key=lambda stream: (_URGENCY.index(stream.state), stream.state_at))
            self._note_meter(shown)
            status.state, status.state_since, status.open_streams = shown.state, shown.state_at, len(streams)
            status.tool = shown.tool or next((stream.tool for stream in streams if stream.tool), None)
            reported = [stream.progress for stream in streams if stream.progress is not None]
            status.progress = fmean(reported) if reported else None
        rates = [(stream, rate) for stream in unended if (rate := stream.rate(now)) is not None]
        if active := [rate / max(1, stream.requests) for stream, rate in rates if stream.state == "active"]:
            self.stream_rate = fmean(active)
        has_rested = (self.stream_rate is not None and status.state != "active") or any(
            stream.output_at and stream.state == "complete" for stream in self.streams.values()
        )
        if rates or has_rested:
            status.token_rate = round(sum(rate for _, rate in rates), 2)
        status.token_gap_ms = self.gap and round(1000 * self.gap, 1)

    def _add_health(self, status: AgentStatus, rules: LiveRules) -> None:
        peaks = self.usual.peaks or [peak for stream in self.streams.values() if (peak := stream.watch.meter.peak)]
        slow, fast = self.usual.low or min(peaks, default=None), self.usual.high or max(peaks, default=None)
        status.rate_low = rules.rate_low or (slow and round(min(slow, rules.rate_high or slow) * BAND[0], 2))
        status.rate_high = rules.rate_high or (fast and round(max(fast, rules.rate_low or fast) * BAND[1], 2))
        status.health_rate = health.rate_score(self.stream_rate, status.rate_low, status.rate_high)
        status.health_stability = self.stability
        status.latency_trend = health.latency_trend(self.latencies)
        status.health_latency = health.latency_score(status.latency_trend)
        if self.recent_operations > OPERATIONS_REMEMBERED:
            self.recent_errors *= OPERATIONS_REMEMBERED / self.recent_operations
            self.recent_operations = OPERATIONS_REMEMBERED
        if self.recent_operations:
            status.error_rate = round(self.recent_errors / self.recent_operations, 4)
        status.health_errors = health.error_score(self.recent_errors, self.recent_operations)
        status.hallucination_risk = None if self.confidence is None else round(1 - self.confidence, 4)
        parts = (status.health_rate, status.health_stability, status.health_latency, status.health_errors)
        status.health_before_findings = health.overall_health(parts, status.hallucination_risk)
