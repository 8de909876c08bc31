"""One measure of one kind of cell, in one environment: its baselines, its rises, and its open troubles."""

from msgspec import Struct, field

from headwater_processors.signals.baselines import Baseline
from headwater_processors.signals.blame import WORTH_A_LOOK, Verdict
from headwater_processors.signals.harm import Harm
from headwater_processors.signals.measures import ENOUGH, Measure
from headwater_processors.signals.parts import Part, labels_of
from headwater_processors.signals.rises import Rise, Sums
from headwater_schemas.activity import Cell, Counts

# Past these, what has been idle for longest is forgotten.
MAX_BASELINES = 2000
MAX_RISES = 500
MAX_TROUBLES = 50
# A level is judged once its baseline has this many observations, over this long.
_LEAST_HISTORY = 20
_LEAST_HISTORY_SECONDS = 120.0
# A rise with this score keeps its observations from the baselines until it is settled.
_WITHHOLD = 1.0
_STALE_SECONDS = 1800.0
_RECOVERED = 7.0
_RECOVERED_SECONDS = 120.0
# A part is out of use when this many observations that would have been its own have gone elsewhere.
_MISSED = 15
_UNUSED_SECONDS = 300.0
# Providers keep a prompt's prefix for about this long, so the calls after a lull have a baseline of their own.
_CACHE_SECONDS = 300.0


class Trouble(Struct, gc=False):
    """A rise that has been reported. Its observations belong to it alone, and teach no baseline."""

    part: Part
    rivals: list[Part]
    # Since its onset, and lately.
    sums: Sums
    latest: Sums
    harm: Harm
    has_history: bool
    seen_at: float
    # The signal's count of observations when it opened, and when it last had one.
    opened_after: float
    seen_after: float
    runs_at_open: float
    # A CUSUM the other way, and the observations since that left zero.
    recovery: float = 0.0
    calm: Sums | None = None
    told_at: float = 0.0


class Signal(Struct, gc=False):
    baselines: dict[str, Baseline] = field(default_factory=dict)
    rises: dict[Part, Rise] = field(default_factory=dict)
    troubles: dict[Part, Trouble] = field(default_factory=dict)
    # About the last thirty observations of each part while something rose, to say which siblings are well.
    latest: dict[Part, Sums] = field(default_factory=dict)
    observed: float = 0.0
    # Whether a rise has grown since the last look for a cause.
    has_grown: bool = False

    def observe(
        self, measure: Measure, what: str, counts: Counts, values: list[float], parts: tuple[Part, ...], at: float
    ) -> bool:
        """`values` are the sums that a `Baseline` learns. Returns whether a trouble has claimed them."""
        cell = counts.cell
        key, baseline = self.baseline(cell, at)
        if measure.code == "cache_lost":
            is_cold, baseline.seen_at = at - baseline.seen_at > _CACHE_SECONDS, at
            key += "\0cold" * is_cold
            baseline = self._known(key, at)
        self.observed += values[0]
        expectation = self._expect(measure, cell, baseline, values, at)
        baseline.seen_at = at
        if expectation is None:
            if not self._trouble_of(cell, parts):
                baseline.learn(values, at)
            return False
        sums, history = expectation
        sums.calls, sums.failed_calls = counts.calls, counts.failed_calls
        if self.troubles and (trouble := self._trouble_of(cell, parts)):
            self._go_on(measure, trouble, what, counts, sums)
            return True
        keys = [key]
        if cell.tenant and "tenant" in measure.causes:
            keys.append(f"tenant\0{cell.tenant}")
        is_calm = measure.is_share and not (values[1] or self.rises or self.troubles)
        holder = None if is_calm else self._raise(measure, what, counts, sums, parts, key, history)
        for each in keys:
            if holder is None:
                self._known(each, at).learn(values, at)
            else:
                held = holder.unlearned.setdefault(each, [0.0] * len(values))
                held[:] = [a + b for a, b in zip(held, values, strict=True)]
        return False

    def baseline(self, cell: Cell, at: float) -> tuple[str, Baseline]:
        key = f"{cell.service}\0{cell.agent}\0{cell.provider}\0{cell.name}"
        return key, self._known(key, at)

    def judged(self) -> list[str]:
        """The keys of the baselines that are long enough to judge a level by."""
        return [key for key, baseline in self.baselines.items() if baseline.sums[0] >= _LEAST_HISTORY]

    def open(self, verdict: Verdict, at: float) -> Trouble:
        """The rises that this one explains start again from nothing."""
        part, (_, sums, history) = verdict.part, verdict.estimate
        rise, label = self.rises.pop(part), f"{part[0]}:{part[1]}"
        for other in list(self.rises):
            if part[0] == "project" or label in self.rises[other].harm.labels:
                del self.rises[other]
        trouble = Trouble(
            part,
            verdict.rivals,
            sums,
            sums.copy(),
            rise.harm,
            history >= 5,
            at,
            self.observed,
            self.observed,
            sums.runs,
        )
        if len(self.troubles) < MAX_TROUBLES:
            self.troubles[part] = trouble
        return trouble

    def settle(self, measure: Measure, at: float) -> None:
        """Let go of the rises that are real but too small to be harm, or that their history is too short to prove."""
        for part, rise in list(self.rises.items()):
            if rise.score >= WORTH_A_LOOK or len(rise.steps) > 30:
                evidence, sums, history = rise.estimate(measure)
                is_mild = evidence >= 2 * ENOUGH and not sums.is_harm(measure) and at - sums.at >= measure.lasting
                runs = sum(count for count, _ in rise.weights.values())
                is_stale = measure.severity == "info" and at - rise.steps[0].at > _STALE_SECONDS
                if (
                    is_mild
                    or is_stale
                    or (runs > 3 * history + 30 and not (evidence >= measure.enough and sums.is_harm(measure)))
                ):
                    self._let_go(part, at)

    def ending(self, measure: Measure, trouble: Trouble, at: float) -> str | None:
        """Why it is over, if it is."""
        calm = trouble.calm
        if calm and trouble.recovery >= _RECOVERED and trouble.seen_at - calm.at >= _RECOVERED_SECONDS:
            return "It is back to its usual." if calm.now - calm.usual < 0.6 * measure.least else None
        own = (trouble.sums.runs - trouble.runs_at_open + 1) / (trouble.seen_after - trouble.opened_after + 10)
        is_unused = at - trouble.seen_at >= _UNUSED_SECONDS and (self.observed - trouble.seen_after) * own >= _MISSED
        return "It is no longer in use, while other traffic goes on." if is_unused else None

    def accept(self, trouble: Trouble) -> None:
        """What it shows is to be the usual from now on."""
        del self.troubles[trouble.part]
        names = {label.partition(":")[2] for label in trouble.harm.scope()}
        for key in [key for key in self.baselines if names.issuperset(filter(None, key.split("\0")[:3]))]:
            del self.baselines[key]

    def _known(self, key: str, at: float) -> Baseline:
        baseline = self.baselines.get(key)
        if baseline is None:
            if len(self.baselines) >= MAX_BASELINES:
                idle = sorted(self.baselines, key=lambda each: self.baselines[each].seen_at)
                for each in idle[: MAX_BASELINES // 10]:
                    del self.baselines[each]
            baseline = self.baselines[key] = Baseline(at, seen_at=at)
        return baseline

    def _expect(
        self, measure: Measure, cell: Cell, baseline: Baseline, values: list[float], at: float
    ) -> tuple[Sums, float] | None:
        """The observation beside what was expected, and the size of the history behind that. None if unknown."""
        runs, history = values[0], baseline.sums[0]
        if measure.is_share:
            share = baseline.share()
            if history < _LEAST_HISTORY and cell.kind == "model":
                share, history = self._agents_share(cell)
            return Sums(at, runs, values[1], share * runs), history
        if history < _LEAST_HISTORY or at - baseline.since < _LEAST_HISTORY_SECONDS:
            return None
        mean, variance = baseline.level(values[3] / runs)
        excess = min(measure.clip, max(-measure.clip, values[1] / runs - mean))
        return Sums(at, runs, (mean + excess) * runs, mean * runs, max(variance, measure.spread**2) * runs), history

    def _agents_share(self, cell: Cell) -> tuple[float, float]:
        """An agent's new model is held to what its models have done so far."""
        prefix = f"{cell.service}\0{cell.agent}\0"
        own = [each.sums for key, each in self.baselines.items() if key.startswith(prefix)]
        runs = sum(sums[0] for sums in own)
        return (min(1.0, sum(sums[1] for sums in own) / runs) if runs else 0.0), runs

    def _trouble_of(self, cell: Cell, parts: tuple[Part, ...]) -> Trouble | None:
        blamed: list[Part] = [("agent", cell.blamed, ""), ("agent", cell.blamed, cell.version)] if cell.blamed else []
        # A run's count for an agent has only that agent as its part, but is explained by the others too.
        wider: list[Part] = [("service", cell.service, ""), ("tenant", cell.tenant, "")]
        wider += [("version", cell.version, cell.service), ("project", "", cell.service)]
        return next((self.troubles[part] for part in (*parts, *blamed, *wider) if part in self.troubles), None)

    def _raise(
        self, measure: Measure, what: str, counts: Counts, sums: Sums, parts: tuple[Part, ...], key: str, history: float
    ) -> Rise | None:
        """Move each part's CUSUM. Returns the rise that keeps the observation from the baselines, if any."""
        rise_sought = 2 * measure.least if measure.is_share else 1.1 * measure.least
        common, holder = sums.step(measure, rise_sought), None
        for part in parts:
            if part[0] not in measure.causes:
                continue
            own, step = sums, common
            if part[0] == "tenant":
                own, step = self._as_tenants(measure, part, sums, common, rise_sought)
            elif not part[2]:
                self._note_latest(part, sums)
            rise = self.rises.get(part)
            if rise is None:
                if step <= 0 or len(self.rises) >= MAX_RISES:
                    continue
                rise = self.rises[part] = Rise()
            if rise.score + step <= 0:
                self._let_go(part, sums.at)
                continue
            rise.add(own, step, key, history)
            _add_harm(measure, rise.harm, what, counts, own)
            self.has_grown |= step > 0 and rise.score >= WORTH_A_LOOK
            if rise.score >= _WITHHOLD and (holder is None or rise.score > holder.score):
                holder = rise
        return holder

    def _as_tenants(self, measure: Measure, part: Part, sums: Sums, step: float, rise: float) -> tuple[Sums, float]:
        """A tenant whose work has always failed more than others' is held to its own past."""
        past = self.baselines.get(f"tenant\0{part[1]}")
        if past is None or past.sums[0] < 10 or past.share() * sums.runs <= sums.expected:
            return sums, step
        past.seen_at, own = sums.at, sums.copy()
        own.expected = past.share() * sums.runs
        return own, own.step(measure, rise)

    def _note_latest(self, part: Part, sums: Sums) -> None:
        latest = self.latest.get(part)
        if latest is None:
            if len(self.latest) >= MAX_RISES:
                del self.latest[min(self.latest, key=lambda each: self.latest[each].at)]
            self.latest[part] = sums.copy()
            return
        latest.follow(sums)

    def _let_go(self, part: Part, at: float) -> None:
        for key, values in self.rises.pop(part).unlearned.items():
            self._known(key, at).learn(values, at)

    def _go_on(self, measure: Measure, trouble: Trouble, what: str, counts: Counts, sums: Sums) -> None:
        if trouble.part[0] != "agent" and counts.cell.kind == "run" and counts.cell.agent:
            return
        if trouble.part[0] == "agent" and counts.cell.blamed:
            return
        trouble.seen_at, trouble.seen_after = sums.at, self.observed
        rise = max(2 * measure.least if measure.is_share else measure.least, 0.6 * (trouble.sums.now - sums.usual))
        trouble.recovery = min(2 * _RECOVERED, trouble.recovery - sums.step(measure, rise))
        _add_harm(measure, trouble.harm, what, counts, sums)
        calm = trouble.calm = trouble.calm or Sums(sums.at)
        calm.add(sums)
        trouble.latest.follow(sums)
        has_relapsed = sums.at - calm.at >= _RECOVERED_SECONDS and calm.now - calm.usual >= measure.least
        if trouble.recovery <= 0 or has_relapsed:
            trouble.sums.add(calm)
            trouble.recovery, trouble.calm = 0.0, None


def _add_harm(measure: Measure, harm: Harm, what: str, counts: Counts, sums: Sums) -> None:
    if measure.is_share:
        harm.failed_runs += counts.failed_runs if what == "failed" else 0
        if sums.seen:
            harm.add_bad_runs(counts, what, sums.seen, labels_of(counts.cell))
    elif sums.seen - sums.expected >= measure.least * sums.runs / 2:
        harm.add(sums.runs, labels_of(counts.cell))
        harm.runs += max(0.0, sums.runs - 1) if counts.last_run in harm.example_runs else sums.runs
        harm.add_example(counts.last_run)
