"""One request's token rate, measured on the sender's clock so that the way it was delivered does not show."""

from msgspec import Struct, field

# A beat is the shortest time that has a rate, and a span is long enough to have a steady one.
BEAT_SECONDS = 0.5
SPAN_SECONDS = 2.5
MAX_SPANS = 64
# The usual peak leaves out the latest spans, or it would follow a ramp upwards.
PEAK_LAG_SECONDS = 8.0
PEAK_SPANS = 24
MIN_MEASUREMENTS = 3
DOUBT_A_CHUNK = 0.4
# The first moments of output may hold all that was made while thinking.
WARM_UP_SECONDS = 0.5
# Events this close together are one chunk, of at most a beat's length, that was made in the time before it.
CLUMP_GAP_SECONDS = 0.1
# A pause is repaid by a backlog of at most this many seconds, which is forgiven once the rate is normal again.
PAUSE_GAPS = 1.75
MAX_OWED_SECONDS = 120.0
FORGIVE_SECONDS = 3.0


class Tally(Struct, array_like=True, gc=False):
    tokens: float = 0.0
    seconds: float = 0.0

    @property
    def rate(self) -> float:
        return self.tokens / self.seconds if self.seconds else 0.0

    def add(self, tokens: float, seconds: float) -> None:
        self.tokens += tokens
        self.seconds += seconds

    def slide(self, tokens: float, seconds: float, keep: float) -> None:
        """Add, and forget in proportion whatever is then more than `keep` seconds ago."""
        room = max(0.0, keep - seconds)
        if self.seconds > room:
            self.tokens, self.seconds = self.tokens * room / self.seconds, room
        self.add(tokens, seconds)


class Meter(Struct, omit_defaults=True):
    beat: Tally = field(default_factory=Tally)
    span: Tally = field(default_factory=Tally)
    spans: list[Tally] = field(default_factory=list)
    whole: Tally = field(default_factory=Tally)
    # Tokens, and the events that brought them, over the last few seconds.
    recent: Tally = field(default_factory=Tally)
    arrivals: Tally = field(default_factory=Tally)
    measurements: int = 0
    warming: float = WARM_UP_SECONDS
    # Once events have come in a clump, each chunk waits here for the rest of its events.
    chunk: Tally | None = None
    chunk_tail: float = 0.0
    # Tokens that pauses have held back, and how many of this span's were such a backlog.
    owed: float = 0.0
    repaid: float = 0.0
    peak: float | None = None
    # How far the peak may be too low, as a share, because few chunks went into it.
    doubt: float = 0.0

    @property
    def gap(self) -> float | None:
        """The usual seconds between two events with output."""
        return 1 / self.arrivals.rate if self.arrivals.rate else None

    @property
    def _usual_gap(self) -> float:
        """The mean seconds between two chunks."""
        return self.whole.seconds / self.measurements

    def add(self, tokens: float, gap: float | None, usual: float | None) -> Tally | None:
        """Take the tokens made in `gap` seconds. Returns the beat that this ends, without any backlog in it."""
        if gap is None:
            self.warming = WARM_UP_SECONDS
            return None
        if gap < CLUMP_GAP_SECONDS and self.chunk is None:
            self.chunk = Tally()
        if self.warming > gap:
            self.warming -= gap
            return None
        self.warming = 0.0
        self.arrivals.slide(1, gap, 4 * SPAN_SECONDS)
        chunk = self.chunk
        if chunk is None:
            return self._add_chunk(tokens, gap, usual)
        self.chunk_tail += gap
        if not chunk.seconds or (gap < CLUMP_GAP_SECONDS and self.chunk_tail < BEAT_SECONDS):
            self.chunk_tail = self.chunk_tail if chunk.seconds else 0.0
            chunk.add(tokens, gap)
            return None
        self.chunk, self.chunk_tail = Tally(tokens, gap), 0.0
        return self._add_chunk(chunk.tokens, chunk.seconds, usual)

    def _add_chunk(self, tokens: float, gap: float, usual: float | None) -> Tally | None:
        self.measurements += 1
        self.whole.add(tokens, gap)
        self.recent.slide(tokens, gap, max(SPAN_SECONDS, 2 * (self.gap or 0)))
        usual = self.peak or usual
        backlog = self._settle(tokens, gap, usual) if usual else 0.0
        self.repaid += backlog
        self.span.add(tokens - backlog, gap)
        self.beat.add(tokens - backlog, gap)
        if self.beat.seconds < BEAT_SECONDS:
            return None
        beat, self.beat = self.beat, Tally()
        return beat

    def _settle(self, tokens: float, gap: float, usual: float) -> float:
        """How many of these tokens only make up for a pause."""
        surplus = tokens - usual * gap
        if tokens < usual * gap / 2 or (surplus < 0 and gap > PAUSE_GAPS * self._usual_gap):
            self.owed = min(self.owed - surplus, usual * MAX_OWED_SECONDS)
        elif surplus < usual * gap / 4:
            self.owed *= max(0.0, 1 - gap / FORGIVE_SECONDS)
        else:
            backlog = min(self.owed, surplus)
            self.owed -= backlog
            return backlog
        return 0.0

    def close_span(self, usual: float | None) -> Tally | None:
        """End the span if it is long enough. A backlog fills it up to the usual rate, and never past it."""
        span = self.span
        if span.seconds < SPAN_SECONDS:
            return None
        span.tokens = max(span.tokens, min(span.tokens + self.repaid, (self.peak or usual or 0) * span.seconds))
        self.span, self.repaid = Tally(), 0.0
        return span

    def learn(self, span: Tally) -> None:
        self.spans = spans = [*self.spans[1 - MAX_SPANS :], span]
        settled, lag = len(spans), 0.0
        while settled > 2 and lag < PEAK_LAG_SECONDS:
            settled -= 1
            lag += spans[settled].seconds
        if self.measurements >= MIN_MEASUREMENTS:
            known = spans[max(0, settled - PEAK_SPANS) : settled]
            self.peak = max(each.rate for each in known) or None
            self.doubt = DOUBT_A_CHUNK * min(1.0, self._usual_gap / sum(each.seconds for each in known))
