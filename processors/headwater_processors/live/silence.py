"""How long a stream has been without real output, and what in its run excuses that."""

from statistics import median

from msgspec import Struct, field

from headwater_processors.live.stream import Stream
from headwater_schemas.event import Event
from headwater_schemas.rules.live import LiveRules

MAX_APPROVALS = 64
# The stream's own usual rate is the median of its first few stretches, so that a later runaway cannot raise it.
STRETCH_SECONDS = 1.5
STRETCHES = 7
# The first output after a pause may be too little to judge by.
RESUME_GRACE = 2.0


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

    def limit(self, rules: LiveRules) -> float:
        """How long this open stream may be silent. A troubled one gets the time of a wait or of thought."""
        if self.state == "active":
            return rules.stall_active
        return rules.stall_waiting if self.is_waiting else rules.stall_thinking

    @property
    def is_waiting(self) -> bool:
        return self.state == "waiting" or (self.trouble is not None and bool(self.tools))

    def follow(self, event: Event, rules: LiveRules) -> bool:
        """Apply the event, and say whether it is a sign of life."""
        before = self.state
        tokens = self.apply(event)
        alive = self.state != before or event.type in ("start", "tool_start", "tool_end")
        if tokens:
            alive = self._is_real_output(tokens, rules) or alive
        if alive:
            self.alive_at, self.alive_ts, self.trickled = event.arrived, max(self.alive_ts, event.ts), 0.0
        return alive

    def _is_real_output(self, tokens: float, rules: LiveRules) -> bool:
        if self.gap is None or self.state != "active":
            return True
        gap, usual = max(0.0, self.gap), self.usual_rate
        if len(self.stretch_rates) < STRETCHES:
            self._learn(tokens, gap)
        if usual is None:
            return True
        limit, elapsed = rules.stall_active, (self.measured_ts or self.seen_ts) - self.alive_ts
        if not self.trickled and self.stalled_since is None:
            self.grace_until = self.seen_at + RESUME_GRACE
        if elapsed > limit:
            # Keep about one limit's worth, or a long trickle would add up to real output.
            self.trickled *= max(0.0, 1 - gap / limit)
        self.trickled += tokens
        self.trickle_rate = self.trickled / max(1e-6, min(elapsed, limit))
        return self.trickle_rate >= rules.trickle_share * usual

    def _learn(self, tokens: float, gap: float) -> None:
        self.stretch_tokens += tokens
        self.stretch_seconds += gap
        if self.stretch_seconds >= STRETCH_SECONDS:
            rate = self.stretch_tokens / self.stretch_seconds
            self.stretch_tokens = self.stretch_seconds = 0.0
            if not self.trickled:
                self.stretch_rates.append(rate)
                self.own_rate = median(self.stretch_rates) if len(self.stretch_rates) > 1 else None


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

    def note_output(self, agent: str, at: float) -> None:
        if agent != self.producer:
            self.producer, self.other_produced_at = agent, self.produced_at
        self.produced_at = at

    def note_approval(self, event: Event) -> None:
        new = Approval(event.ts, event.arrived, event.agent, event.id, event.tool)
        if event.decision == "requested":
            if not any(new.matches(each) and each.ts >= new.ts for each in self.decisions):
                self.pending = [*self.pending[1 - MAX_APPROVALS :], new]
            return
        held = [stream for agent, stream in self.streams.items() if self.awaits_person(agent, stream)]
        self.pending = [each for each in self.pending if not new.matches(each)]
        self.decisions = [*self.decisions[1 - MAX_APPROVALS :], new]
        for stream in held:
            stream.alive_at = event.arrived

    def awaits_person(self, agent: str, stream: WatchedStream) -> bool:
        """Any wait in the run does, and so does an agent whose last act was to ask."""
        return any(stream.is_waiting or (each.agent == agent and each.at >= stream.alive_at) for each in self.pending)

    def silent_since(self, agent: str, stream: WatchedStream) -> float | None:
        """When the stream's silence began to count. None while it cannot stall."""
        if not stream.is_open or (self.pending and self.awaits_person(agent, stream)):
            return None
        if stream.is_waiting:
            return max(stream.alive_at, self.other_produced_at if agent == self.producer else self.produced_at)
        return stream.alive_at
