"""Whether a stream's rate has jumped, burst or climbed past what is usual."""

from itertools import pairwise
from math import sqrt
from typing import Literal, NamedTuple

from msgspec import Struct, field

from headwater_processors.live.meter import SPAN_SECONDS, WARM_UP_SECONDS, Meter, Tally
from headwater_schemas.rules.live import LiveRules

SUSTAINED_SECONDS = 2.5
# A jump that this much time interrupts starts again.
LULL_SECONDS = 1.5
# A slow stream has few tokens to judge by: the excess must be this many standard deviations of their count.
SIGNIFICANCE = 3.5
# An open spike lasts until the rate is clearly under its threshold.
HYSTERESIS = 0.85
CLIMB_STEP = 1.04
REQUESTS_AN_AGENT = 32
MIN_REQUESTS = 3
LONG_RATIO, LONG_EXCESS, LONG_WITHOUT_HISTORY = 3, 1000, 4000

Shape = Literal["jump", "burst", "climb"]


class Usual(Struct, omit_defaults=True):
    """The peak rates of an agent's last requests."""

    peaks: list[float] = field(default_factory=list)
    low: float | None = None
    high: float | None = None
    # The tokens of its last requests.
    lengths: list[int] = field(default_factory=list)

    def is_long(self, tokens: float) -> bool:
        if len(self.lengths) < MIN_REQUESTS:
            return tokens >= LONG_WITHOUT_HISTORY
        usual = sorted(self.lengths)[int(0.9 * (len(self.lengths) - 1))]
        return tokens >= max(LONG_RATIO * usual, usual + LONG_EXCESS)

    def learn(self, peak: float) -> None:
        self.peaks = [*self.peaks[1 - REQUESTS_AN_AGENT :], peak]
        if len(self.peaks) >= MIN_REQUESTS:
            ordered = sorted(self.peaks)
            # Not the highest, so that one runaway does not hide the next, while a lasting change is learned.
            self.low, self.high = ordered[len(ordered) // 4], ordered[int(0.9 * (len(ordered) - 1))]


class Baseline(Struct, array_like=True, frozen=True):
    rate: float
    threshold: float
    of: Literal["stream", "agent"]


class Spike(NamedTuple):
    shape: Shape
    rate: float
    baseline: Baseline
    # The output has also grown far past the agent's usual length, which a faster provider does not explain.
    is_long: bool = False


class Surge(Struct, omit_defaults=True):
    """A stretch of output over the threshold. Its baseline is frozen, and it may yet prove to be a spike."""

    baseline: Baseline
    shape: Shape | None = None
    high: Tally = field(default_factory=Tally)
    high_beats: int = 0
    latest: Tally = field(default_factory=Tally)
    lull: float = 0.0


class SpikeWatch(Struct, omit_defaults=True):
    meter: Meter = field(default_factory=Meter)
    surge: Surge | None = None
    # The highest rate that a sample reported outside a surge.
    top_sample: float = 0.0

    def end_request(self, usual: Usual | None) -> None:
        """Measure afresh, since the next request may be a faster one. `usual` learns from the one that ended."""
        meter = self.meter
        if usual is not None and meter.whole.seconds >= SPAN_SECONDS and (peak := meter.peak or meter.whole.rate):
            usual.learn(peak)
        if usual is not None and meter.whole.tokens:
            usual.lengths = [*usual.lengths[1 - REQUESTS_AN_AGENT :], round(meter.whole.tokens)]
        if meter.warming != WARM_UP_SECONDS or meter.arrivals.seconds or meter.chunk or meter.measurements:
            self.meter = Meter()
        self.top_sample = 0.0
        if self.surge and self.surge.shape is None:
            self.surge = None

    def add(self, tokens: float, gap: float | None, requests: int, usual: Usual, rules: LiveRules) -> Spike | None:
        """Take output that `requests` share. Returns a spike each time that there is fresh evidence of one."""
        beat = self.meter.add(tokens / max(1, requests), gap, usual.low)
        if beat is None:
            return None
        baseline = self.surge.baseline if self.surge else self._baseline(requests, usual, rules)
        spike = self._judge(beat, baseline, rules) if baseline else None
        span = self.meter.close_span(usual.low)
        if span is not None and self.surge is None:
            self.meter.learn(span)
            return self._climb(usual, rules) if requests <= 1 else None
        return spike

    def add_sample(self, rate: float, usual: Usual, rules: LiveRules) -> Spike | None:
        """A reported rate is a burst by itself, however short the time to the sample before."""
        baseline = self.surge.baseline if self.surge else self._baseline(1, usual, rules)
        if baseline and not self.meter.repaid and rate >= rules.spike_burst_ratio * max(baseline.rate, self.top_sample):
            self.surge = self.surge or Surge(baseline)
            self.surge.shape = self.surge.shape or "burst"
            return Spike(self.surge.shape, rate, baseline)
        if self.surge is None:
            self.top_sample = max(self.top_sample, rate)
        return None

    def _baseline(self, requests: int, usual: Usual, rules: LiveRules) -> Baseline | None:
        """Whichever of the stream's and the agent's peak gives the lower threshold."""
        of_agent = Baseline(usual.high, usual.high * rules.spike_agent_ratio, "agent") if usual.high else None
        if self.meter.peak is None or requests > 1:
            return of_agent
        # A stream that starts slowly and then reaches the agent's ordinary speed has not spiked.
        peak = max(self.meter.peak, usual.low or 0.0)
        own = Baseline(peak, max(peak, self.meter.peak * (1 + self.meter.doubt)) * rules.spike_ratio, "stream")
        return of_agent if of_agent and of_agent.threshold < own.threshold else own

    def _judge(self, beat: Tally, baseline: Baseline, rules: LiveRules) -> Spike | None:
        surge = self.surge
        if beat.rate <= baseline.threshold * (HYSTERESIS if surge and surge.shape else 1):
            if surge:
                surge.lull += beat.seconds
                surge.latest.slide(beat.tokens, beat.seconds, SUSTAINED_SECONDS)
                if surge.shape is None and (surge.lull >= LULL_SECONDS or surge.latest.rate <= baseline.threshold):
                    self.surge = None
            return None
        surge = self.surge = surge or Surge(baseline)
        surge.lull = 0.0
        surge.high_beats += 1
        surge.high.add(beat.tokens, beat.seconds)
        surge.latest.slide(beat.tokens, beat.seconds, SUSTAINED_SECONDS)
        burst = beat.rate >= max(rules.spike_burst_ratio * baseline.rate, baseline.threshold)
        if surge.shape is None and _is_significant(surge.high, baseline.rate):
            surge.shape = "burst" if burst else "jump" if _is_sustained(surge, rules) else None
        return Spike(surge.shape, beat.rate if burst else surge.latest.rate, baseline) if surge.shape else None

    def _climb(self, usual: Usual, rules: LiveRules) -> Spike | None:
        """Each quarter of the time is faster than the one before. A gentle climb needs twice as long to show."""
        spans = self.meter.spans
        for seconds in (rules.climb_for, 2 * rules.climb_for):
            quarters, earlier = _quarters(spans, seconds)
            if len(quarters) < 4 or any(b.rate < CLIMB_STEP * a.rate for a, b in pairwise(quarters)):
                continue
            start = max(quarters[0].rate, (usual.low or 0.0) * HYSTERESIS)
            last = quarters[-1]
            is_new_high = all(each.rate < last.rate * HYSTERESIS for each in spans[:earlier])
            if start and last.rate >= start * rules.spike_ratio and is_new_high and _is_significant(last, start):
                del spans[earlier + 1 :]
                self.meter.peak = start
                self.surge = Surge(Baseline(start, start * rules.spike_ratio, "stream"), "climb")
                return Spike("climb", last.rate, self.surge.baseline)
        return None


def _is_significant(seen: Tally, usual_rate: float) -> bool:
    expected = usual_rate * seen.seconds
    return seen.tokens - expected >= SIGNIFICANCE * sqrt(expected)


def _is_sustained(surge: Surge, rules: LiveRules) -> bool:
    """Long enough, or with as many extra tokens as a second of burst: coarse chunks leave no time to wait for more."""
    if surge.high_beats > 1 and surge.high.seconds >= SUSTAINED_SECONDS:
        return True
    ratio = surge.high.rate / surge.baseline.rate
    return ratio >= rules.spike_agent_ratio and (ratio - 1) * surge.high.seconds >= rules.spike_burst_ratio - 1


def _quarters(spans: list[Tally], seconds: float) -> tuple[list[Tally], int]:
    """The last `seconds` in up to four parts, oldest first, and the number of spans before them."""
    quarters: list[Tally] = []
    part, covered, index = Tally(), 0.0, len(spans)
    while index and len(quarters) < 4:
        index -= 1
        part.add(spans[index].tokens, spans[index].seconds)
        covered += spans[index].seconds
        if covered >= seconds * (len(quarters) + 1) / 4:
            quarters.insert(0, part)
            part = Tally()
    return quarters, index
