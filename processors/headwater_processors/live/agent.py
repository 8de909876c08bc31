"""One agent's streams and signals."""

from msgspec import Struct, field

from headwater_processors.live.spikes import SpikeWatch, Usual
from headwater_processors.live.stream import Stream
from headwater_schemas.event import Event, StreamState

# Output that is this late, and three times later than usual, has stopped.
STOPPED_AFTER = 2.0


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
