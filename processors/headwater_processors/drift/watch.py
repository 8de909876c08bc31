"""One run's way through a project: measure it, feed the series, note changes, and wake the incidents that are due."""

import math
from typing import Final

from headwater_processors.drift import cusum
from headwater_processors.drift.alarms import SCREEN_BELOW
from headwater_processors.drift.baseline import Baseline
from headwater_processors.drift.changes import VERSION, Change, Setup
from headwater_processors.drift.incidents import Incidents
from headwater_processors.drift.measures import ROUTE, Row, abandoned_rows, component_key, measure, route_shape
from headwater_processors.drift.series import HISTORY, MIN_BASELINE, Component, Series
from headwater_processors.drift.state import RunMark, Track
from headwater_processors.drift.window import Context
from headwater_processors.findings import FindingBook
from headwater_schemas.drift import METRICS, DriftBaseline, DriftChange, DriftPoints
from headwater_schemas.finding import finding_key
from headwater_schemas.record import Record
from headwater_schemas.run import RunSummary

SERIES_CAP: Final = "drift_series"
MAX_CHANGES: Final = 200
_MAX_MARKS: Final = 1000
_DAY: Final = 86400.0


class Watch:
    """A project with its rules and outlets. It holds no state of its own, so it is not checkpointed."""

    def __init__(self, context: Context, book: FindingBook, records: list[Record]) -> None:
        self.context, self.project, self.book, self.records = context, context.project, book, records
        self._rules = context.rules
        self._bar = context.threshold - SCREEN_BELOW

    def observe(self, run: RunSummary, now: float, room: int) -> None:
        """`room` is how many more series the partition may have."""
        project, task_type = self.project, run.task_type or ""
        track = project.tracks.get(task_type) or Track(is_warm=False)
        is_whole, components = run.outcome != "abandoned", track.components
        rows = measure(run, track.receivers, track.usual_route) if is_whole else abandoned_rows()
        if any(key not in components for key in rows):
            self._add_components(track, run, now, room)
            rows = measure(run, track.receivers, track.usual_route) if is_whole else rows
            rows = {key: row for key, row in rows.items() if key in components}
        if not rows:
            return
        project.tracks[task_type] = track
        if is_whole or project.abandonments.counts_as_evidence(run.ended_at):
            self._judge(run, track, rows, now)
        self.records.append(
            DriftPoints(
                project=project.name,
                task_type=task_type,
                run_id=run.run_id,
                version=run.version or "",
                ended_at=run.ended_at,
                arrived=now,
                figures=rows,
                environment=project.environment or "",
            )
        )

    def _judge(self, run: RunSummary, track: Track, rows: dict[str, Row], now: float) -> None:
        project, task_type, components = self.project, run.task_type or "", track.components
        self._mark(run, track)
        number, bar, ended_at = project.runs, self._bar, run.ended_at
        measured, suspects = [], []
        for key, row in rows.items():
            component = components[key]
            measured.append(component)
            if cusum.observe(component, number, row, bar):
                suspects.append(component)
        # An abandoned run is old news, and its settings would look like a rollback.
        canaries = [] if run.outcome == "abandoned" else self._note_changes(track, run, now)
        if suspects or canaries or project.incidents:
            incidents = Incidents(self.context, self.book, now)
            for component in suspects:
                incidents.examine(task_type, component, bar)
            for change in canaries:
                incidents.examine_canary(change)
            incidents.review_due()
        if not track.is_warm:
            track.warm_up(run.started_at, ended_at)
        for component in measured:
            if component.count >= component.next_lesson and track.is_warm:
                component.learn(self.context.rules_of(component), self._has_young_incident())
            if component.stored_at is None or not -_DAY <= ended_at - component.stored_at <= _DAY:
                self._store_baselines(task_type, component, ended_at, now)

    def add_change(self, change: Change) -> None:
        changes = self.project.releases if change.what == VERSION else self.project.changes
        changes.append(change)
        del changes[:-MAX_CHANGES]
        for incident in self.project.incidents:
            incident.next_review = incident.next_diagnosis = 0

    def _add_observed(self, change: Change, now: float) -> None:
        project = self.project
        earlier = [each for each in project.changes if (each.component, each.what) == (change.component, change.what)]
        if change.what != VERSION and not (earlier and change.repeats(earlier[-1])):
            self.records.append(change_record(project.name, change, project.mark(change.run or 0).run_id, now))
        self.add_change(change)

    def _has_young_incident(self) -> bool:
        return any(self.project.runs - incident.onset < HISTORY for incident in self.project.incidents)

    def _mark(self, run: RunSummary, track: Track) -> None:
        project, is_whole = self.project, run.outcome != "abandoned"
        project.runs += 1
        project.fresh_runs = project.fresh_runs + 1 if run.arrived - run.ended_at <= self._rules.historic_after else 0
        failed = [
            (name, tool)
            for name, agent in run.agents.items()
            if agent.tool_errors
            for tool, (_, errors) in agent.by_tool.items()
            if errors
        ]
        # Marks are searched by their ends, and an abandoned run ended long before those around it.
        ended_at = max(run.ended_at, project.marks[-1].ended_at) if project.marks and not is_whole else run.ended_at
        project.marks.append(RunMark(run.run_id, run.started_at, ended_at, tuple(failed[:5])))
        if len(project.marks) > _MAX_MARKS + 50:
            del project.marks[:-_MAX_MARKS]
        if track.usual_route is None and is_whole and not run.block:
            track.first_routes.append(route_shape(run))
            if len(track.first_routes) >= MIN_BASELINE:
                track.usual_route, track.first_routes = max(track.first_routes, key=track.first_routes.count), []

    def _add_components(self, track: Track, run: RunSummary, now: float, room: int) -> None:
        wanted: list[tuple[str, tuple[str, ...]]] = [("agent", (name,)) for name in run.agents]
        if not run.block:
            pairs = [(each.sender, each.receiver) for each in run.handoffs]
            wanted = [(ROUTE, ()), *wanted, *((kind, pair) for pair in pairs for kind in ("handoff", "choice"))]
        limit = min(self._rules.max_series, self.project.series + room)
        for kind, names in wanted:
            key = component_key(kind, *names)
            if key in track.components:
                continue
            if self.project.series + len(METRICS[kind]) > limit:
                self.book.report_cap(self.project.name, SERIES_CAP, self._rules.max_series, now)
                break
            self.project.series += len(METRICS[kind])
            component = track.components[key] = Component.new(key, kind, names)
            if kind == "handoff":
                sender, receiver = (run.agents.get(name) for name in names)
                component.backward = bool(sender and receiver and receiver.started_at < sender.started_at)
            elif kind == "choice":
                self._add_choice(track, component)
        self._bar = self.context.threshold - SCREEN_BELOW

    def _add_choice(self, track: Track, choice: Component) -> None:
        """The sender's earlier runs did not take this handoff, so that a new route is a shift from zero."""
        sender, receiver = choice.names
        track.receivers.setdefault(sender, []).append(receiver)
        if agent := track.components.get(component_key("agent", sender)):
            for run in agent.runs:
                choice.observe(run, [0.0], math.inf)
            if track.is_warm:
                choice.learn(self.context.rules_of(choice))

    def _note_changes(self, track: Track, run: RunSummary, now: float) -> list[Change]:
        """Returns the canaries that served this run."""
        canaries, number, task_type = [], self.project.runs, run.task_type or ""
        for name, agent in run.agents.items():
            setup = track.setups.get(name)
            if setup is None:
                if component_key("agent", name) not in track.components:
                    continue
                setup = track.setups[name] = Setup()
            if setup.repeats(agent, run.version):
                continue
            varied, here = (
                "prompt" in setup.varying,
                Change(name, "", "", "", agent.started_at, "observed", number, task_type),
            )
            changed = setup.note(agent, run.version, run.user_id or run.session_id or "", here)
            if varied != ("prompt" in setup.varying):
                self._say_whether_tracked(name, varied, now)
            for what, first_run in list(setup.following.items()):
                sought = (first_run, name, what)
                change = next(
                    (each for each in self.project.changes if (each.run, each.component, each.what) == sought), None
                )
                if change is None or not setup.follow(change, number, run.started_at):
                    del setup.following[what]
                elif change.canary and change.served >= change.next_test:
                    canaries.append(change)
            for change in changed:
                if change.what != VERSION:
                    setup.following[change.what] = change.run or number
                self._add_observed(change, now)
        return canaries

    def _say_whether_tracked(self, agent: str, is_tracked: bool, now: float) -> None:
        project = self.project
        if is_tracked:
            self.book.resolve(project.name, untracked_key(agent), now, "Its prompt has been steady since.")
            return
        self.book.report(
            project.name,
            untracked_key(agent),
            code="prompt_untracked",
            severity="info",
            at=now,
            detail=f"{agent}'s prompt differs from run to run, so an edit to it cannot be named as the cause "
            "of a drift. Give its steps a `prompt_version` of your own, or its runs a `version`.",
            data={},
            agent=agent,
            historic=not project.fresh_runs,
        )

    def _store_baselines(self, task_type: str, component: Component, at: float, now: float) -> None:
        component.stored_at = at
        shown = [_shown(series) for series in component.series]
        bands = [
            _band(baseline, metric.unit) if baseline else (None, None)
            for baseline, metric in zip(shown, METRICS[component.kind], strict=True)
        ]
        latest = [cusum.value_at(component.rows[-1], index) for index in range(len(shown))]
        self.records.append(
            DriftBaseline(
                project=self.project.name,
                task_type=task_type,
                component=component.key,
                at=at,
                arrived=now,
                runs=[
                    baseline.runs if baseline else int(value is not None)
                    for baseline, value in zip(shown, latest, strict=True)
                ],
                center=[baseline.center if baseline else None for baseline in shown],
                low=[low for low, _ in bands],
                high=[high for _, high in bands],
                environment=self.project.environment or "",
            )
        )


def untracked_key(agent: str) -> str:
    return finding_key("prompt_untracked", agent)


def change_record(project: str, change: Change, run_id: str, now: float) -> DriftChange:
    shown = {name: getattr(change, name) for name in ("component", "what", "before", "after", "ts", "source")}
    return DriftChange(project=project, run_id=run_id, arrived=now, **shown)


def _shown(series: Series) -> Baseline | None:
    """While a finding is open, its series are judged against the level that they left."""
    return series.former if series.former and series.former_until == math.inf else series.baseline


def _band(baseline: Baseline, unit: str) -> tuple[float, float]:
    """Runs that are all 0 or 1 have no middle 80%, so a rate gets two standard errors instead."""
    if unit != "share" or not {baseline.low, baseline.high} <= {0, 1}:
        return baseline.low, baseline.high
    error = 2 * math.sqrt((max(0.0, baseline.center * (1 - baseline.center)) + 1 / baseline.runs) / baseline.runs)
    return max(0.0, baseline.center - error), min(1.0, baseline.center + error)
