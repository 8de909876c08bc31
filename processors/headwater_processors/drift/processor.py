"""The drift stage's processor: it puts runs in the order of their ends, and keeps projects within their caps."""

import heapq
from collections.abc import Sequence

from msgspec import Struct, field

from headwater_processors.drift.changes import Change, shortened
from headwater_processors.drift.incidents import Incidents
from headwater_processors.drift.state import Project, Track
from headwater_processors.drift.watch import SERIES_CAP, Watch
from headwater_processors.drift.window import Context
from headwater_processors.findings import FindingBook
from headwater_processors.processor import OUTLET_BATCH, Output, Placement
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.event import Event
from headwater_schemas.record import Notice, Record
from headwater_schemas.rules import Rules, parse_rules
from headwater_schemas.run import RunSummary

_FORMAT = 2
# Both are for one partition.
MAX_PROJECTS = 1000
MAX_SERIES = 100_000
# Past this many held runs, the oldest are judged without waiting.
MAX_HELD = 20_000
FORGET_AFTER = 30 * 86400
_SWEEP_EVERY = 86400
_PROJECTS_CAP = "drift_projects"


class State(Struct):
    projects: dict[str, Project] = field(default_factory=dict)
    book: FindingBook = field(default_factory=FindingBook)
    # For each project, a heap of `(ended_at, run_id, number, run)`.
    held: dict[str, list[tuple[float, str, int, RunSummary]]] = field(default_factory=dict)
    # In order of arrival: `(arrived, project, ended_at)` for a run, and `(arrived, project, event)` for an accept.
    waiting: list[tuple[float, str, float | Event]] = field(default_factory=list)
    received: int = 0
    series: int = 0
    next_sweep: float = 0.0
    # When a project that found no room was last seen.
    refused: dict[str, float] = field(default_factory=dict)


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

    def process(self, items: Sequence[RunSummary | Notice]) -> None:
        state = self._state
        for item in items:
            if not isinstance(item, RunSummary):
                self._notice(item)
            elif item.revision == 1 and item.outcome != "unfinished":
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
        self._state = unpack_state(_FORMAT, snapshot, State)

    def _notice(self, notice: Notice) -> None:
        event = notice.event
        if event.type == "accept":
            self._state.waiting.append((notice.arrived, notice.project, event))
        elif event.type == "change" and (watch := self._watch(notice.project, notice.arrived)):
            before, after = shortened(event.before or ""), shortened(event.after or "")
            change = Change(event.agent, event.what or "deploy", before, after, event.ts, "event")
            watch.add_change(change, event.run_id or "", notice.arrived)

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
                if watch := self._watch(project, at):
                    before = watch.project.series
                    watch.observe(run, max(at, run.arrived), MAX_SERIES - state.series)
                    state.series += watch.project.series - before
                if self._outlet and len(self._records) >= OUTLET_BATCH:
                    self._left_by_outlet += self._outlet(self._records)
                    self._records.clear()
            if not held:
                state.held.pop(project, None)

    def _watch(self, name: str, now: float) -> Watch | None:
        if watch := self._watches.get(name):
            return watch
        state = self._state
        if name not in state.projects:
            if len(state.projects) >= MAX_PROJECTS:
                # One finding says it: there is no bound on how many projects are turned away.
                first = next(iter(state.refused), name)
                state.refused[first] = now
                state.book.report_cap(first, _PROJECTS_CAP, MAX_PROJECTS, now)
                return None
            state.projects[name] = Project(name)
        context = Context(state.projects[name], self._rules.drift)
        watch = self._watches[name] = Watch(context, state.book, self._records)
        return watch

    def _accept(self, name: str, event: Event, now: float) -> None:
        project, book = self._state.projects.get(name), self._state.book
        for incident in project.incidents if project else ():
            finding = book.get(name, incident.key)
            if project and finding and event.id in (finding.id, finding.key):
                why = f"The new level was accepted{f': {shortened(event.reason)}' if event.reason else '.'}"
                Incidents(Context(project, self._rules.drift), book, now).accept(incident, why)

    def _sweep(self, now: float) -> None:
        """Forget what has had no run for a month, which makes room under the caps."""
        state = self._state
        state.next_sweep = now + _SWEEP_EVERY
        for project in list(state.projects.values()):
            before = project.series
            for task_type, track in list(project.tracks.items()):
                self._forget_unused(project, task_type, track, now)
            if project.series < before:
                state.series += project.series - before
                state.book.resolve_cap(project.name, SERIES_CAP, now)
                self._watches.pop(project.name, None)
            if not project.tracks and all(now - change.ts > FORGET_AFTER for change in project.changes):
                del state.projects[project.name]
                self._watches.pop(project.name, None)
        for name in [name for name, seen_at in state.refused.items() if now - seen_at > _SWEEP_EVERY]:
            del state.refused[name]
            state.book.resolve_cap(name, _PROJECTS_CAP, now)

    def _forget_unused(self, project: Project, task_type: str, track: Track, now: float) -> None:
        for key, component in list(track.components.items()):
            used_at, count = track.last_used.get(key, (now, -1))
            if count != component.count:
                track.last_used[key] = (now, component.count)
            elif now - used_at > FORGET_AFTER:
                for incident in project.incidents:
                    if incident.lead.place[:2] == (task_type, key):
                        incidents = Incidents(Context(project, self._rules.drift), self._state.book, now)
                        incidents.accept(incident, "What drifted has had no run for 30 days.")
                    incident.signals = [each for each in incident.signals if each.place[:2] != (task_type, key)]
                project.series -= len(component.series)
                track.forget(component)
        if not track.components:
            del project.tracks[task_type]
