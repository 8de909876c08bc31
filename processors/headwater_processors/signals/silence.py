"""When a source's silence is too long: by its gaps or its period, its hours and days, and its runs cut off."""

import math
from collections.abc import Iterable
from itertools import islice
from statistics import fmean, median

from msgspec import Struct, field

from headwater_processors.signals.recurrence import DAY, SLACK, WEEK, days_since, is_weekend
from headwater_schemas.activity import Pulse

# The evidence, in nats, that a silence needs. Gaps are far from independent, so this is more than other signals'.
ENOUGH = 20.0
# A deploy may take this long.
SHORTEST = 60.0
# Less of a life than this is a script that has finished, unless its runs were cut off.
_ESTABLISHED = 1200.0
_BEAT_SECONDS = 5.0
_KEPT_GAPS = 240
_KEPT_SPELLS = 40
_RECENT_GAPS, _RECENT_SECONDS = 12, 300.0
# A quiet spell this long is a night, and one is enough to expect the next.
_NIGHT = 2 * 3600.0
# This many ordinary gaps end a quiet spell. One that has this many gaps is the new pace.
_BACK_TO_USUAL, _NEW_PACE = 8, 40
_MOST_FOR_A_CUT_RUN = 6.0
# The others may be quieter because this one feeds them, so they excuse only so much.
_MOST_THINNING, _MOST_WITNESSES = 3.0, 8


class Spell(Struct, array_like=True, gc=False):
    """A stretch in which runs were much rarer than usual, or absent."""

    start: float
    end: float
    longest: float
    gaps: int = 1
    usual_gaps: int = 0


class Source(Struct, gc=False):
    service: str
    agent: str
    first_heard: float
    heard_at: float = 0.0
    last_start: float = 0.0
    # Between the starts of runs, but for those in quiet spells.
    gaps: list[float] = field(default_factory=list)
    spells: list[Spell] = field(default_factory=list)
    in_spell: bool = False
    begun: float = 0.0
    ended: float = 0.0
    pause: float = 0.0
    cut_off: list[tuple[float, str]] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    # Time since it was last heard in which Headwater was not listening.
    deaf: float = 0.0
    is_silent: bool = False

    def take(self, pulse: Pulse) -> bool:
        """Returns whether it was heard anew."""
        is_heard = pulse.heard_at > self.heard_at
        for start in sorted(pulse.starts):
            self._start(start)
        if is_heard:
            self.heard_at, self.deaf = pulse.heard_at, 0.0
        recent = [each for each in {*self.cut_off, *pulse.cut_off} if each[0] >= self.heard_at - self._longest_pause()]
        self.cut_off = sorted(recent)[-16:] if pulse.cut_off or not is_heard else []
        kept = 0.5 if self.begun > 2000 else 1.0
        self.begun, self.ended = kept * self.begun + pulse.begun, kept * self.ended + pulse.ended
        self.pause = max(self.pause * 0.999, pulse.pause)
        return is_heard

    def period(self) -> float | None:
        """For a scheduled job: when its gaps are far more alike than chance would make them."""
        gaps = self.gaps[-_RECENT_GAPS:]
        if len(gaps) < 3 or (middle := median(gaps)) < 6 * _BEAT_SECONDS:
            return None
        errors = sorted(abs(gap / middle - 1) for gap in gaps)[: len(gaps) - len(gaps) // 6]
        chance = (max(errors[-1], 0.002) * 0.75) ** (len(errors) - 1) * len(gaps) ** (1 + len(gaps) // 6)
        return middle if errors[-1] <= 0.2 and chance < 1e-4 else None

    def deadline(self, thinning: float = 1.0) -> float:
        """When its silence, if it lasts, is to be reported. Others' traffic has fallen by the factor `thinning`."""
        limit = self._limit()
        if cut := len(self.cut_off):
            never_ends = (max(0.0, self.begun - self.ended - cut) + 0.5) / (self.begun + 1)
            evidence = cut * min(_MOST_FOR_A_CUT_RUN, max(0.0, -math.log(never_ends))) * bool(self.ended)
            crash = max(2 * self._longest_pause(), self._wait_for(ENOUGH - evidence, False))
            if evidence >= 3 and crash < limit:
                return self.heard_at + self.deaf + max(SHORTEST, crash)
        if self.heard_at - self.first_heard < _ESTABLISHED or limit == math.inf:
            return math.inf
        is_job = self.period() is not None
        wait = limit if is_job or self.in_spell else limit * thinning
        due = max(self.last_start + wait, self.heard_at + (SHORTEST if is_job else wait))
        return max(due, self._excused_until(limit)) + self.deaf

    def usual_gap(self) -> float:
        return fmean(self.gaps) if self.gaps else 0.0

    def starts_since(self, since: float, at: float) -> tuple[float, float]:
        """How many runs it has begun between those times, and how many its earlier pace would have given."""
        gaps, count, start = self.gaps, 0, self.last_start
        # The long gap that began a quiet spell is not among those kept.
        missing = [spell.longest for spell in self.spells if spell.end > since]
        start -= sum(missing)
        while count < len(gaps) and start > since:
            count += 1
            start -= gaps[-count]
        if len(gaps) - count < _RECENT_GAPS or self.period():
            return 0.0, 0.0
        return float(count + len(missing)), (at - since) / fmean(gaps[: len(gaps) - count])

    def _longest_pause(self) -> float:
        return max(10.0, self.pause)

    def _limit(self) -> float:
        """The longest ordinary time between two runs."""
        if period := self.period():
            limit = max(1.5 * period, period + 1.5 * SHORTEST)
        else:
            limit = max(SHORTEST, self._wait_for(ENOUGH, True))
        return max(limit, 4 * min(self.spells[-1].longest, _NIGHT)) if self.in_spell else limit

    def _wait_for(self, evidence: float, may_decline: bool) -> float:
        """The silence that gives that much evidence, if the gaps' tail is exponential."""
        gaps = self.gaps
        if evidence <= 0:
            return 0.0
        if len(gaps) < 5:
            return math.inf
        # This is the mean for random arrivals, and more where they come in bursts.
        scale = sum(gap * gap for gap in gaps) / (2 * sum(gaps))
        # Regular gaps promise less than they seem to. Each has a beat in it, which is no part of its tail.
        scale = max(scale, 0.8 * max(_BEAT_SECONDS, fmean(gaps) - _BEAT_SECONDS))
        count, span = 0, 0.0
        while count < len(gaps) and (count < _RECENT_GAPS or span < _RECENT_SECONDS):
            count += 1
            span += gaps[-count]
        # Traffic that has been thinning may be thinner still by now.
        slowing = max(1.0, span / count / fmean(gaps) / (1 + 1 / math.sqrt(count)))
        return scale * slowing ** (3 if may_decline else 1) * len(gaps) * math.expm1(evidence / len(gaps))

    def _excused_until(self, limit: float) -> float:
        """The end of a quiet spell that has been seen before at this time, or at this interval."""
        began, until = self.spells[-1].start if self.in_spell else self.last_start, 0.0
        earlier = self.spells[:-1] if self.in_spell else self.spells
        slack = min(limit, _NIGHT)
        knows_week = self.last_start - self.first_heard >= WEEK
        alike = [(spell, days) for spell in earlier if (days := days_since(spell.start, began, slack))]
        for spell, days in alike:
            length = spell.end - spell.start
            # A weekend is expected a week later, and not on each night between.
            if (length >= _NIGHT or len(alike) > 1) and (length < DAY or days == 7):
                until = max(until, spell.end + days * DAY + limit + min(length / 2, SLACK))
        while until and not knows_week and is_weekend(until):
            until += DAY
        if len(earlier) >= 2:
            first, second = earlier[-2:]
            if abs((began - second.start) / (second.start - first.start) - 1) <= 0.15:
                length = max(first.end - first.start, second.end - second.start)
                until = max(until, began + length + limit + min(length / 4, SLACK))
        return until

    def _start(self, at: float) -> None:
        gap = at - self.last_start
        if not self.last_start or gap < _BEAT_SECONDS:
            self.last_start = self.last_start or at
            return
        period = self.period()
        is_established = self.last_start - self.first_heard >= _ESTABLISHED or self.is_silent
        is_long = is_established and gap > (
            1.4 * period if period else max(SHORTEST, self._wait_for(ENOUGH * 0.6, False))
        )
        spell = self.spells[-1] if self.in_spell else None
        if spell:
            spell.gaps += 1
            if gap > 4 * self.usual_gap():
                spell.end, spell.longest, spell.usual_gaps = at, max(spell.longest, gap), 0
            else:
                spell.usual_gaps += 1
            self.in_spell = spell.usual_gaps < (1 if period else _BACK_TO_USUAL)
            is_long = is_long and spell.gaps < (4 if period else _NEW_PACE)
        elif is_long:
            self.spells, self.in_spell = [*self.spells[1 - _KEPT_SPELLS :], Spell(self.last_start, at, gap)], True
        if not is_long:
            self.gaps = [*self.gaps[1 - _KEPT_GAPS :], gap]
        self.last_start = at


def thinning_around(quiet: Source, sources: Iterable[Source], at: float) -> float:
    """By what factor the traffic of those that are still running has surely fallen while this one has been quiet."""
    seen = expected = 0.0
    running = (each for each in sources if each.last_start > (quiet.heard_at + at) / 2)
    for source in islice(running, _MOST_WITNESSES):
        own, usual = source.starts_since(quiet.heard_at, at)
        seen, expected = seen + own, expected + usual
    return min(_MOST_THINNING, max(1.0, expected / (seen + 2 * math.sqrt(seen) + 1)))
