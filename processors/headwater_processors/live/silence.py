"""The streams that are watched for stalls, by run."""

from msgspec import Struct, field

from headwater_processors.live.stream import Stream


class WatchedStream(Stream, kw_only=True, omit_defaults=True):
    # The last sign of life, and the output since then, which has been too little to be one.
    alive_at: float = 0.0
    alive_ts: float = 0.0
    trickled: float = 0.0
    trickle_rate: float = 0.0
    grace_until: float = 0.0

    stretch_tokens: float = 0.0
    stretch_seconds: float = 0.0
    stretch_rates: list[float] = field(default_factory=list)
    own_rate: float | None = None
    agent_rate: float | None = None

    # While a stall is open: when the silence began, whether it is an alert yet, and when it ended.
    stalled_since: float | None = None
    escalated: bool = False
    recovered_at: float | None = None

    @property
    def usual_rate(self) -> float | None:
        return self.agent_rate or self.own_rate


class Approval(Struct, array_like=True):
    ts: float
    at: float
    agent: str
    id: str | None
    tool: str | None

    def matches(self, other: "Approval") -> bool:
        if self.id and other.id:
            return self.id == other.id
        return self.tool == other.tool or not (self.tool and other.tool)


class Run(Struct, omit_defaults=True):
    """The streams of one run by agent, or the one stream that an agent has outside any run."""

    streams: dict[str, WatchedStream] = field(default_factory=dict)
    stalls: int = 0
    # The agent that produced last, and when it and any other agent last did.
    producer: str = ""
    produced_at: float = 0.0
    other_produced_at: float = 0.0
    pending: list[Approval] = field(default_factory=list)
    # Kept because a decision may overtake its request.
    decisions: list[Approval] = field(default_factory=list)
