"""One scene's activity records, through each of its signals, to findings."""

from headwater_processors.findings import FindingBook
from headwater_processors.signals.baselines import Baseline
from headwater_processors.signals.blame import find_cause
from headwater_processors.signals.changes import Change
from headwater_processors.signals.failure_modes import Mode
from headwater_processors.signals.measures import MEASURES, Measure
from headwater_processors.signals.parts import Part, parts_of
from headwater_processors.signals.reports import Report
from headwater_processors.signals.rises import Rise
from headwater_processors.signals.scene import Scene
from headwater_processors.signals.scores import Scores
from headwater_processors.signals.signal import MAX_BASELINES, Signal, Trouble
from headwater_processors.signals.verdicts import mode_report, score_report, spend_report
from headwater_processors.signals.wording import FLAG_WORDS, report_of
from headwater_schemas.activity import Activity, Counts, Grade
from headwater_schemas.finding import finding_key

MAX_FLAGS = 30
MAX_SCORES = 100
MAX_MODES = 500
# An open finding gets its latest numbers at least this far apart once it has lasted, since each revision is stored.
_REVISE_SECONDS = 60.0
_SCORES_SECONDS = 10.0
# A warning that has stood for this long is the new usual.
_NEW_USUAL_SECONDS = 14 * 86_400.0
# Spend is learned again after this long, or one agent that stays broken would stop it for good.
_LONGEST_OUTAGE = 86_400.0
ACCEPTED = "This is taken to be the usual from now on."


def measure_of(kind: str, what: str) -> Measure:
    return MEASURES[kind, what.partition(":")[0]]


class Judge:
    def __init__(self, scene: Scene, book: FindingBook, at: float) -> None:
        self._scene, self._book, self._at = scene, book, at

    def key(self, *names: str) -> str:
        return finding_key("signal", self._scene.environment, *names)

    def file(self, report: Report, key: str) -> None:
        report.file(self._book, self._scene.project, self._scene.environment, key, self._at)

    def resolve(self, key: str, why: str) -> None:
        self._book.resolve(self._scene.project, key, self._at, why)

    def take(self, activity: Activity) -> None:
        scene = self._scene
        flags = [key for key in scene.signals if key[1].startswith("flag:")]
        for counts in activity.counts:
            self._take_counts(counts, flags, activity.historic)
        for grade in activity.grades:
            self._take_grade(grade, activity.historic)
        if activity.spend or activity.run_usd:
            scene.spenders.take(activity, self._at, self._is_in_outage())
        if activity.historic:
            return
        ended = sum(each.runs for each in activity.counts if each.cell.kind == "run" and not each.cell.agent)
        for key, signal in scene.signals.items():
            if key[0] == "tool":
                # Runs that call no tool at all also show that one has gone out of use.
                signal.observed += ended
            if signal.has_grown or signal.troubles:
                self._review_signal(key, signal)
        self._review_scores()
        if scene.spenders.surges:
            self._review_spenders()
        for name, mode in scene.modes.items():
            if mode.onset:
                self.review_mode(name, mode)

    def accept(self, key: str) -> None:
        """Take what the open warning with that key shows as the usual."""
        scene = self._scene
        for names, signal in scene.signals.items():
            for trouble in [each for each in signal.troubles.values() if self.key(*names, *each.part) == key]:
                signal.accept(trouble)
        for name, scores in scene.scores.items():
            if scores.fall and self.key("score", *name) == key:
                scores.accept(scores.fall)
        for who in [who for who in scene.spenders.surges if self.key("spend", *who) == key]:
            surge = scene.spenders.surges.pop(who)
            scene.spenders.by_spender[who] = surge.share * scene.spenders.usd
        for name, mode in scene.modes.items():
            if mode.onset and self.key("mode", *name) == key:
                mode.close(scene.runs.get(mode.service, 0.0), learned=True)
        self.resolve(key, ACCEPTED)

    def review_mode(self, name: tuple[str, str, str], mode: Mode) -> None:
        key, runs = self.key("mode", *name), self._scene.runs.get(mode.service, 0.0)
        if mode.onset and mode.is_over(runs, self._at):
            mode.close(runs)
            self.resolve(key, "It is back to its usual.")
        elif mode.onset and self._at - mode.onset[1] > _NEW_USUAL_SECONDS and mode.told_at:
            self.accept(key)
        elif (mode.onset or mode.find_rise(runs)) and self._at - mode.told_at >= _REVISE_SECONDS:
            mode.told_at = self._at
            self.file(mode_report(self._scene, name, mode, runs, self._at), key)

    def _is_in_outage(self) -> bool:
        """Model calls that fail cost nothing, so what is spent meanwhile is not the usual."""
        signal = self._scene.signals.get(("model", "failed"))
        if signal is None or not signal.troubles:
            return False
        return any(self._at - each.sums.at < _LONGEST_OUTAGE for each in signal.troubles.values())

    def _take_counts(self, counts: Counts, flags: list[tuple[str, str]], is_historic: bool) -> None:
        scene, cell = self._scene, counts.cell
        scene.note(cell, counts.runs, 0.0 if is_historic else self._at)
        if len(scene.users) < 2 and counts.last_user and counts.last_user not in scene.users:
            scene.users.append(counts.last_user)
        for flag in counts.flags or ():
            if (cell.kind, f"flag:{flag}") not in scene.signals:
                self._begin_flag(cell.kind, f"flag:{flag}", flags)
        parts = parts_of(cell, len(scene.versions.get(cell.service, ())) > 1)
        is_failing = False
        for what, sums in _measured(counts, flags):
            if not (is_failing and what == "stumbled"):
                is_failing = self._observe(counts, what, sums, parts, is_historic) and what == "failed"

    def _observe(
        self, counts: Counts, what: str, sums: list[float], parts: tuple[Part, ...], is_historic: bool
    ) -> bool:
        """Returns whether an open trouble has claimed it."""
        scene, cell = self._scene, counts.cell
        signal = scene.signals.get((cell.kind, what)) or scene.signals.setdefault((cell.kind, what), Signal())
        # Runs are only counted, for a new flag to start from.
        if is_historic or what == "runs":
            baseline = signal.baseline(cell, self._at)[1]
            baseline.learn(sums, self._at)
            baseline.seen_at = self._at
            baseline.since = min(baseline.since, self._at - 900 * is_historic)
            return False
        scene.has_lost |= len(signal.baselines) >= MAX_BASELINES
        is_claimed = signal.observe(measure_of(cell.kind, what), what, counts, sums, parts, self._at)
        if cell.kind == "tool" and what == "failed" and not is_claimed:
            agent = scene.agent(cell.agent)
            kept = 0.5 if agent.tool_runs > 2000 else 1.0
            agent.tool_runs, agent.tool_failures = (
                kept * agent.tool_runs + sums[0],
                kept * agent.tool_failures + sums[1],
            )
        return is_claimed

    def _begin_flag(self, kind: str, what: str, flags: list[tuple[str, str]]) -> None:
        """Every run so far was without it. Headwater's own flags always have room."""
        if len(flags) >= MAX_FLAGS and what.removeprefix("flag:") not in FLAG_WORDS:
            self._scene.has_lost = True
            return
        signal = self._scene.signals[kind, what] = Signal()
        for key, known in self._scene.signals.get((kind, "runs"), Signal()).baselines.items():
            signal.baselines[key] = Baseline(known.since, [known.sums[0], *[0.0] * 5], seen_at=known.seen_at)
        flags.append((kind, what))

    def _review_signal(self, names: tuple[str, str], signal: Signal) -> None:
        measure, at = measure_of(*names), self._at
        if signal.has_grown:
            signal.has_grown = False
            support = self._stumbles() if names == ("model", "failed") else {}
            if measure.severity != "info" and (
                verdict := find_cause(measure, signal.rises, support, self._change_before, signal.judged)
            ):
                self._report(names, signal, signal.open(verdict, at))
                if support:
                    # They have said what they had to, and would otherwise speak for the next trouble too.
                    self._scene.signals["model", "stumbled"].rises.clear()
            signal.settle(measure, at)
        for trouble in list(signal.troubles.values()):
            key = self.key(*names, *trouble.part)
            if why := signal.ending(measure, trouble, at):
                del signal.troubles[trouble.part]
                self.resolve(key, why)
            elif measure.severity == "warn" and at - trouble.sums.at > _NEW_USUAL_SECONDS:
                self.accept(key)
            elif trouble.calm is None and trouble.seen_at - trouble.told_at >= min(
                _REVISE_SECONDS, (at - trouble.sums.at) / 3
            ):
                self._report(names, signal, trouble)

    def _stumbles(self) -> dict[Part, float]:
        rises = self._scene.signals.get(("model", "stumbled"), Signal()).rises
        return {part: rise.estimate(MEASURES["model", "stumbled"]).evidence for part, rise in rises.items()}

    def _change_before(self, part: Part, rise: Rise, onset: float) -> Change | None:
        return self._scene.changes.before(onset, rise.harm.scope(), self._scene.run_gap())

    def _report(self, names: tuple[str, str], signal: Signal, trouble: Trouble) -> None:
        trouble.told_at = self._at
        report = report_of(measure_of(*names), *names, signal, trouble, self._at, len(self._scene.users) > 1)
        report.change = self._scene.change_before(report.onset, report.scope)
        if report.cause.kind == "tool" and report.change is None:
            # Its only caller would fit as well, had anything about that changed.
            report.evidence.candidates = [each for each in report.evidence.candidates if each.kind != "agent"]
        if trouble.part in signal.troubles:
            self.file(report, self.key(*names, *trouble.part))

    def _take_grade(self, grade: Grade, is_historic: bool) -> None:
        known = self._scene.scores
        key = grade.service, "" if grade.service else grade.agent, grade.name
        if key not in known and len(known) >= MAX_SCORES:
            idle = [each for each in known if known[each].fall is None]
            if not idle:
                return
            del known[min(idle, key=lambda each: known[each].judged_at)]
        scores = known.setdefault(key, Scores())
        scores.add(grade)
        scores.has_news |= not is_historic

    def _review_scores(self) -> None:
        scene, at = self._scene, self._at
        for name, scores in scene.scores.items():
            if not scores.has_news or at - scores.judged_at < _SCORES_SECONDS:
                continue
            scores.has_news, scores.judged_at, key = False, at, self.key("score", *name)
            scope = {f"service:{name[0]}", *(f"agent:{each}" for each in (name[1], *scene.agents_of(name[0])))}
            # A change is dated by its window's end.
            times = [
                each.at - 5
                for each in scene.changes.recent[-10:]
                if scope.issuperset(each.scope) or each.what == "deploy"
            ]
            fall = scores.fall = scores.fall or scores.find_fall(times)
            if fall and fall.told_at and (ending := scores.ending(fall)):
                scores.close(fall, ending[0])
                self.resolve(key, ending[1])
            elif fall and fall.told_at and at - fall.onset > _NEW_USUAL_SECONDS:
                self.accept(key)
            elif fall and at - fall.told_at >= 5 * _REVISE_SECONDS:
                fall.told_at = at
                self.file(score_report(scene, name, scores, fall, at), key)

    def _review_spenders(self) -> None:
        spenders, at = self._scene.spenders, self._at
        # A user comes before the tenant that holds it.
        for who, surge in sorted(spenders.surges.items(), key=lambda each: each[0][0] != "user"):
            if surge.is_reported and spenders.is_over(surge, at):
                del spenders.surges[who]
                self.resolve(self.key("spend", *who), "It is back to its usual.")
            elif surge.is_reported and at - surge.onset > _NEW_USUAL_SECONDS:
                self.accept(self.key("spend", *who))
            elif surge.is_reported or (spenders.is_due(who, surge, at) and not self._is_covered(who, surge.own)):
                if not surge.is_reported:
                    spenders.report(who, surge)
                if at - surge.told_at >= _REVISE_SECONDS and surge.score == 0:
                    surge.told_at = at
                    self.file(spend_report(self._scene, who, surge, at), self.key("spend", *who))

    def _is_covered(self, who: tuple[str, str], usd: float) -> bool:
        """By the one user who is most of a tenant's surge, or by the reported tenant of a user."""
        surges = self._scene.spenders.surges
        if who[0] == "user":
            return any(each.is_reported and f"tenant:{other[1]}" in surges[who].scope for other, each in surges.items())
        users = [each for other, each in surges.items() if other[0] == "user" and f"tenant:{who[1]}" in each.scope]
        return any(each.is_reported or each.own >= 0.8 * usd for each in users)


def _measured(counts: Counts, flags: list[tuple[str, str]]) -> list[tuple[str, list[float]]]:
    """The name and the sums of each signal that the counts say something about."""
    cell = counts.cell
    values: list[tuple[str, list[float]]] = []
    # A model fails by the call, so a service whose runs make many is hit more, but no harder than any other.
    tries = counts.calls - counts.failed_calls + counts.failed if cell.kind == "model" else counts.runs
    if cell.kind != "turn" and (tries or counts.failed or counts.failed_runs):
        values.append(("failed", [tries, counts.failed]))
    if cell.kind == "model" and counts.calls:
        values.append(("stumbled", [counts.calls, counts.failed + counts.retried_calls]))
    if counts.runs and cell.kind != "run":
        values.append(("runs", [counts.runs, 0]))
    for kind, what in flags:
        flagged = counts.flags.get(what[5:], 0) if counts.flags else 0
        if kind == cell.kind and (counts.runs or flagged):
            values.append((what, [counts.runs, flagged]))
    for what, sums in (("time", counts.time), ("uncached", counts.uncached), ("cost", counts.cost)):
        if sums:
            values.append((what, sums))
    return values
