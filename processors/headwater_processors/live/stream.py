"""The state of one stream: one agent's output in one run.

Fields that end in `_ts` are on the sender's clock, and those that end in `_at` are arrivals.
"""

from msgspec import Struct, field

from headwater_schemas.event import StreamState

STREAM_FIELDS = (
    "run_id", "detail", "tool", "count", "total", "tokens_rate", "progress", "state", "latency_ms", "confidence",
)  # fmt: skip
STREAM_TYPES = frozenset({"start", "tokens", "tool_start", "tool_end", "error", "finish", "sample"})
TROUBLED = frozenset({"stuck", "hallucinating"})

MAX_STREAMS = 100_000
# How long a stream that is not open is remembered, so that a late event does not reopen it.
LINGER = 60.0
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
    def tool(self) -> str | None:
        """The innermost open tool."""
        return self.tools[-1][1] if self.tools else None

    @property
    def historic(self) -> bool:
        """Whether this is backfill. A sender whose clock is merely behind sends at the pace of its events."""
        arriving_for = self.seen_at - self.first_at
        paced = arriving_for >= max(2.0, (self.seen_ts - self.first_ts) / 2)
        return self.seen_at - self.seen_ts > HISTORIC_AFTER and not paced
