"""The drift stage's processor: it puts runs in the order of their ends, and keeps projects within their caps."""

import heapq
from collections.abc import Sequence

from msgspec import Struct, field

from headwater_processors.drift.changes import Change
from headwater_processors.drift.incidents import Incidents
from headwater_processors.drift.series import Component
from headwater_processors.drift.state import Project
from headwater_processors.drift.watch import SERIES_CAP, Watch, change_record, untracked_key
from headwater_processors.drift.window import Context
from headwater_processors.evictions import Entry, Evictions
from headwater_processors.findings import FindingBook
from headwater_processors.processor import OUTLET_BATCH, Output, Placement
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_processors.texts import shortened
from headwater_schemas.event import Event
from headwater_schemas.record import Notice, Record
from headwater_schemas.rules import Rules, parse_rules
from headwater_schemas.run import RunSummary

_FORMAT = 2
# Both are for one partition. Each environment of a project counts as a project.
MAX_PROJECTS = 1000
MAX_SERIES = 100_000
# Past this many held runs, the oldest are judged without waiting.
MAX_HELD = 20_000
FORGET_AFTER = 30 * 86400
_SWEEP_EVERY = 86400
_PROJECTS_CAP = "drift_projects"
_ALL_SERIES_CAP = "drift_series_of_all_projects"


class State(Struct):
    # By `_scope`.
    projects: dict[str, Project] = field(default_factory=dict)
    book: FindingBook = field(default_factory=FindingBook)
    # For each project, a heap of `(ended_at, run_id, number, run)`.
    held: dict[str, list[tuple[float, str, int, RunSummary]]] = field(default_factory=dict)
    # In order of arrival: `(arrived, project, ended_at)` for a run, and `(arrived, project, event)` for an accept.
    waiting: list[tuple[float, str, float | Event]] = field(default_factory=list)
    received: int = 0
    series: int = 0
    next_sweep: float = 0.0
    # Only in older checkpoints: when a project that found no room was last seen.
    refused: dict[str, float] = field(default_factory=dict)
    lost_projects: Evictions = field(default_factory=Evictions)
    lost_series: Evictions = field(default_factory=Evictions)


def _scope(project: str, environment: str | None) -> str:
    return f"{project}\0{environment}" if environment else project


class DriftProcessor:
    def __init__(self, placement: Placement | None = None) -> None:
        self._state = State()
        self._rules = parse_rules({})
        self._records: list[Record] = []
        self._watches: dict[str, Watch] = {}
        self._outlet = placement.outlet if placement else None
        self._left_by_outlet: list[Output] = []

    def configure(self, rules: Rules, since: float | None) -> None:
        self._rules = rules
        self._watches.clear()

    def process(self, items: Sequence[Record]) -> None:
        state = self._state
        for item in items:
            if isinstance(item, Notice):
                self._notice(item)
            elif isinstance(item, RunSummary) and item.revision == 1 and item.outcome != "unfinished":
                state.received += 1
                heapq.heappush(
                    state.held.setdefault(item.project, []), (item.ended_at, item.run_id, state.received, item)
                )
                state.waiting.append((item.arrived, item.project, item.ended_at))
        if len(state.waiting) > MAX_HELD:
            self._release(len(state.waiting) - MAX_HELD // 2, state.waiting[-1][0])

    def tick(self, now: float) -> None:
        waiting, due, count = self._state.waiting, now - self._rules.lateness, 0
        while count < len(waiting) and waiting[count][0] <= due:
            count += 1
        if count:
            self._release(count, now)
        if now >= self._state.next_sweep:
            self._sweep(now)
        for lost, what in ((self._state.lost_projects, _PROJECTS_CAP), (self._state.lost_series, _ALL_SERIES_CAP)):
            if lost.any_due(now):
                lost.resolve_due(self._state.book, what, now)

    def finish(self, now: float) -> None:
        self._release(len(self._state.waiting), now)
        for project in self._state.projects.values():
            Incidents(Context(project, self._rules.drift), self._state.book, now).review_all()

    def drain(self) -> list[Output]:
        outputs, self._left_by_outlet = self._left_by_outlet, []
        outputs += [*self._records, *self._state.book.drain()]
        self._records.clear()
        return outputs

    def snapshot(self) -> bytes:
        return pack_state(_FORMAT, self._state)

    def restore(self, snapshot: bytes) -> None:
        state = self._state = unpack_state(_FORMAT, snapshot, State)
        for project in state.projects.values():
            project.used_at = project.used_at or state.next_sweep - _SWEEP_EVERY
        while state.refused:
            state.lost_projects.set(*state.refused.popitem())

    def _notice(self, notice: Notice) -> None:
        event = notice.event
        if event.type == "accept":
            self._state.waiting.append((notice.arrived, notice.project, event))
        elif event.type == "change":
            before, after = shortened(event.before or ""), shortened(event.after or "")
            change = Change(event.agent, event.what or "deploy", before, after, event.ts, "event")
            self._records.append(change_record(notice.project, change, event.run_id or "", notice.arrived))
            # It may come before its environment's first run, which then takes it over from the unnamed one.
            self._watch(notice.project, event.environment or "", notice.arrived)
            for project in self._environments(notice.project):
                applies = event.environment in (None, project.environment) or (project.runs and not project.environment)
                if applies and (watch := self._watch(project.name, project.environment or "", notice.arrived)):
                    watch.add_change(change)

    def _environments(self, name: str) -> list[Project]:
        return [project for project in self._state.projects.values() if project.name == name]

    def _release(self, count: int, now: float) -> None:
        """A run that has waited long enough takes with it every held run that ended before it."""
        state = self._state
        due = state.waiting[:count]
        del state.waiting[:count]
        for arrived, project, what in due:
            at = min(now, arrived + self._rules.lateness)
            if isinstance(what, Event):
                self._accept(project, what, at)
                continue
            held = state.held.get(project)
            while held and held[0][0] <= what:
                run = heapq.heappop(held)[3]
                if state.series > 0.95 * MAX_SERIES:
                    self._evict_components(at)
                if watch := self._watch(project, run.environment or "", at):
                    watch.project.used_at, watch.project.environment = at, run.environment or ""
                    before = watch.project.series
                    watch.observe(run, max(at, run.arrived), MAX_SERIES - state.series)
                    state.series += watch.project.series - before
                if self._outlet and len(self._records) >= OUTLET_BATCH:
                    self._left_by_outlet += self._outlet(self._records)
                    self._records.clear()
            if not held:
                state.held.pop(project, None)

    def _watch(self, name: str, environment: str, now: float) -> Watch | None:
        scope, state = _scope(name, environment), self._state
        if watch := self._watches.get(scope):
            return watch
        if scope not in state.projects:
            if len(state.projects) >= MAX_PROJECTS:
                self._evict_projects(now)
            if len(state.projects) >= MAX_PROJECTS:
                state.lost_projects.note(state.book, name, _PROJECTS_CAP, MAX_PROJECTS, now)
                return None
            state.projects[scope] = self._begin(name, environment, now)
        context = Context(state.projects[scope], self._rules.drift)
        watch = self._watches[scope] = Watch(context, state.book, self._records)
        return watch

    def _begin(self, name: str, environment: str, now: float) -> Project:
        unnamed = self._state.projects.get(name)
        announced = [change for change in unnamed.changes if change.source == "event"] if unnamed else []
        project = Project(name, changes=announced, environment="", used_at=now)
        if unnamed and unnamed.environment is None:
            # What was learned before environments were kept apart goes to the first one that runs.
            project.incidents_opened = unnamed.incidents_opened
            self._state.projects[name], project = project, unnamed
            self._watches.pop(name, None)
        project.environment = environment
        return project

    def _accept(self, name: str, event: Event, now: float) -> None:
        for project in self._environments(name):
            for incident in project.incidents:
                finding = self._state.book.get(name, incident.key)
                if finding and event.id in (finding.id, finding.key):
                    why = f"The new level was accepted{f': {shortened(event.reason)}' if event.reason else '.'}"
                    Incidents(Context(project, self._rules.drift), self._state.book, now).accept(incident, why)

    def _evict_projects(self, now: float) -> None:
        state = self._state
        entries = (Entry(scope, each.name, each.used_at, each.runs) for scope, each in state.projects.items())
        for scope in state.lost_projects.choose(entries, state.book, _PROJECTS_CAP, MAX_PROJECTS, now):
            project = state.projects[scope]
            for task_type, component in _components(project):
                self._forget(project, task_type, component, now, "Its project gave way to others, at a cap.")
            del state.projects[scope]
            self._watches.pop(scope, None)

    def _evict_components(self, now: float) -> None:
        state = self._state
        entries = (
            Entry((project, task_type, each), project.name, _used_at(project, each), each.count, len(each.series))
            for project in state.projects.values()
            for task_type, each in _components(project)
        )
        for place in state.lost_series.choose(entries, state.book, _ALL_SERIES_CAP, MAX_SERIES, now):
            self._forget(*place, now, "What drifted gave way to other series, at a cap.")

    def _sweep(self, now: float) -> None:
        """Forget what has had no run for a month, which makes room under the caps."""
        state = self._state
        state.next_sweep = now + _SWEEP_EVERY
        for scope, project in list(state.projects.items()):
            for task_type, component in _components(project):
                last_used = project.tracks[task_type].last_used
                used_at, count = last_used.get(component.key, (now, -1))
                if count != component.count:
                    last_used[component.key] = (now, component.count)
                elif now - used_at > FORGET_AFTER:
                    self._forget(project, task_type, component, now, "What drifted has had no run for 30 days.")
            if not project.tracks and all(now - change.ts > FORGET_AFTER for change in project.changes):
                del state.projects[scope]
                self._watches.pop(scope, None)

    def _forget(self, project: Project, task_type: str, component: Component, now: float, why: str) -> None:
        state, track, place = self._state, project.tracks[task_type], (task_type, component.key)
        for incident in project.incidents:
            if incident.lead.place[:2] == place:
                Incidents(Context(project, self._rules.drift), state.book, now).accept(incident, why)
            incident.signals = [each for each in incident.signals if each.place[:2] != place]
        if component.kind == "agent":
            state.book.resolve(project.name, untracked_key(component.names[0]), now, "It is no longer watched.")
        project.series -= len(component.series)
        state.series -= len(component.series)
        track.forget(component)
        if not track.components:
            del project.tracks[task_type]
        state.book.resolve_cap(project.name, SERIES_CAP, now)
        self._watches.pop(_scope(project.name, project.environment), None)


def _components(project: Project) -> list[tuple[str, Component]]:
    return [(name, component) for name, track in project.tracks.items() for component in track.components.values()]


def _used_at(project: Project, component: Component) -> float:
    """By the stage's clock, so that backfill does not look idle."""
    latest = project.mark(project.runs).ended_at
    return project.used_at - (latest - project.mark(component.runs[-1] if component.runs else project.runs).ended_at)
