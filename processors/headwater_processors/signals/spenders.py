"""One tenant's or user's part of the whole spend. Growth that all share leaves every part as it was."""

import math

from msgspec import Struct, field

from headwater_processors.signals.measures import ENOUGH, divergence
from headwater_processors.signals.recurrence import days_since
from headwater_schemas.activity import Activity, Spend

MAX_SPENDERS = 1000
_MAX_SCOPE = 10
# A newcomer may take this much of the whole without surprise.
_LEAST_SHARE = 0.03
# One that is nearly the whole cannot be told from growth.
_MOST_SHARE = 0.8
_LEAST_HISTORY_RUNS, _LEAST_HISTORY_SECONDS = 100, 600.0
_LASTING, _LEAST_RUNS, _LEAST_USD = 180.0, 15, 0.25
# It must add this much to the whole, or it is only that the others have gone home.
_LEAST_GROWTH = 0.4
# Set against more times the usual than this, a share that would still page would look like recovery.
_MOST_RAISED = 4.5
_HALF_LIFE = 86_400.0
_RECOVERED, _RECOVERED_SECONDS = 7.0, 120.0

# `tenant` or `user`, and the name.
Who = tuple[str, str]


class Surge(Struct, gc=False):
    onset: float
    usual_share: float
    usual_rate: float
    # Its own spend since the onset, and everyone's.
    own: float = 0.0
    whole: float = 0.0
    runs: int = 0
    score: float = 0.0
    scope: list[str] = field(default_factory=list)
    last_run: str = ""
    is_reported: bool = False
    told_at: float = 0.0
    calm_since: float = 0.0
    # The sum of the squares of its own runs' costs, and how far its usual share may be out.
    squares: float = 0.0
    doubt: float = 0.0

    @property
    def share(self) -> float:
        return self.own / self.whole if self.whole else 0.0


class Spenders(Struct, gc=False):
    # What has been learned: dollars, runs and seconds in all, and each spender's dollars.
    usd: float = 0.0
    runs: float = 0.0
    seconds: float = 0.0
    by_spender: dict[Who, float] = field(default_factory=dict)
    run_usd: float = 0.0
    run_usd_squares: float = 0.0
    last_at: float = 0.0
    surges: dict[Who, Surge] = field(default_factory=dict)
    # The onsets of reported surges. One that comes at the same time every day is that spender's habit.
    past: list[tuple[Who, float]] = field(default_factory=list)

    def take(self, activity: Activity, at: float, is_in_outage: bool) -> None:
        self.run_usd += activity.run_usd
        self.run_usd_squares += activity.run_usd_squares
        own: dict[Who, list[Spend]] = {}
        for spend in activity.spend:
            for who in (("tenant", spend.tenant), ("user", spend.user_id)):
                if who[1]:
                    own.setdefault(who, []).append(spend)
        if not (own or self.by_spender):
            return
        whole = sum(spend.usd for spend in activity.spend)
        is_known = (
            self.runs >= _LEAST_HISTORY_RUNS and self.seconds >= _LEAST_HISTORY_SECONDS and self.run_usd_squares > 0
        )
        if is_known and not activity.historic:
            for who in dict.fromkeys([*self.surges, *own]):
                self._move(who, own.get(who, []), whole, at)
        # While a surge or an outage is reported, nothing is learned.
        if not is_in_outage and not any(surge.is_reported for surge in self.surges.values()):
            self._learn(own, whole, sum(spend.runs for spend in activity.spend), at)
        self.last_at = at

    def is_due(self, who: Who, surge: Surge, at: float) -> bool:
        seconds, usual = at - surge.onset, surge.usual_share
        if seconds < _LASTING or surge.runs < _LEAST_RUNS or surge.share < min(2.5 * usual, (1 + usual) / 2):
            return False
        excess = surge.own - usual * surge.usual_rate * seconds
        if excess < max(_LEAST_USD, _LEAST_GROWTH * surge.usual_rate * seconds):
            return False
        # The others' few dear runs may be missing by chance, so less is asked of the whole.
        if surge.whole < (1 + _LEAST_GROWTH / 2) * surge.usual_rate * seconds:
            return False
        # One very dear run is one piece of evidence, however many cheap ones there are beside it.
        unit = surge.squares / surge.own if surge.squares else self._unit()
        usual = min(surge.share, usual + surge.doubt)
        evidence = min(surge.whole / unit * divergence(surge.share, usual), -surge.runs * math.log(usual) / 2)
        return evidence >= ENOUGH and not any(
            each == who and days_since(onset, surge.onset) for each, onset in self.past
        )

    def report(self, who: Who, surge: Surge) -> None:
        """What the surge has taught so far is taken back."""
        surge.is_reported, surge.score = True, 0.0
        self.past = [*self.past[-49:], (who, surge.onset)]
        excess = min(surge.own - surge.usual_share * (surge.whole - surge.own), self.by_spender.get(who, 0.0))
        if 0 < excess < self.usd:
            self.usd -= excess
            self.by_spender[who] -= excess

    def is_over(self, surge: Surge, at: float) -> bool:
        return surge.score <= -_RECOVERED and at - surge.calm_since >= _RECOVERED_SECONDS

    def _unit(self) -> float:
        """The dollars that count as one observation: a run's cost, weighted by itself."""
        return self.run_usd_squares / self.run_usd

    def _move(self, who: Who, rows: list[Spend], whole: float, at: float) -> None:
        surge, own = self.surges.get(who), 0.0
        for spend in rows:
            own += spend.usd
        usual = surge.usual_share if surge else min(0.98, max(_LEAST_SHARE, self.by_spender.get(who, 0.0) / self.usd))
        # A large surge's end shows sooner when it is set against that surge.
        reached = min(surge.share, _MOST_RAISED * usual) if surge and surge.is_reported else 0.0
        raised = min(max(3 * usual, 0.25, reached), (1 + usual) / 2)
        step = (own * math.log(raised / usual) + (whole - own) * math.log((1 - raised) / (1 - usual))) / self._unit()
        if surge is None:
            if step <= 0 or usual > _MOST_SHARE or len(self.surges) >= MAX_SPENDERS:
                return
            surge = self.surges[who] = Surge(at, usual, self.usd / self.seconds)
            surge.doubt = math.sqrt(usual * (1 - usual) * self._unit() / self.usd)
        if surge.is_reported:
            surge.score = max(-2 * _RECOVERED, min(0.0, surge.score + step))
            surge.calm_since = at if surge.score == 0 else surge.calm_since
        elif (score := surge.score + step) > 0:
            surge.score = min(score, 2 * ENOUGH)
        else:
            del self.surges[who]
            return
        surge.own, surge.whole = surge.own + own, surge.whole + whole
        for spend in rows:
            surge.runs, surge.squares = surge.runs + spend.runs, surge.squares + spend.squares
            surge.last_run = spend.last_run
            for kind, name in (("service", spend.service), ("tenant", spend.tenant)):
                if name and len(surge.scope) < _MAX_SCOPE and (label := f"{kind}:{name}") not in surge.scope:
                    surge.scope.append(label)

    def _learn(self, own: dict[Who, list[Spend]], whole: float, runs: float, at: float) -> None:
        self.usd, self.runs = self.usd + whole, self.runs + runs
        self.seconds += at - self.last_at if self.last_at else 0.0
        spenders = self.by_spender
        for who, rows in own.items():
            for spend in rows:
                spenders[who] = spenders.get(who, 0.0) + spend.usd
        if len(spenders) > MAX_SPENDERS:
            self.by_spender = dict(sorted(spenders.items(), key=lambda each: -each[1])[: MAX_SPENDERS // 2])
        if self.seconds > 2 * _HALF_LIFE and self.runs > 10 * _LEAST_HISTORY_RUNS:
            self.usd, self.runs, self.seconds = self.usd / 2, self.runs / 2, self.seconds / 2
            self.run_usd, self.run_usd_squares = self.run_usd / 2, self.run_usd_squares / 2
            self.by_spender = {who: usd / 2 for who, usd in self.by_spender.items()}
