"""Every project's signals: activity records and changes in, findings out."""

import math

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.evictions import ESTABLISHED, Evictions
from headwater_processors.findings import FindingBook
from headwater_processors.signals.blame import WORTH_A_LOOK
from headwater_processors.signals.changes import Change
from headwater_processors.signals.failure_modes import Mode
from headwater_processors.signals.judge import MAX_MODES, Judge, measure_of
from headwater_processors.signals.scene import Scene
from headwater_processors.signals.signal import MAX_BASELINES
from headwater_processors.signals.silence import SHORTEST, Source, thinning_around
from headwater_processors.signals.verdicts import silence_report
from headwater_schemas.activity import Activity, Pulse
from headwater_schemas.catalogue import code_of
from headwater_schemas.drift import DriftChange
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding

# For one partition. Past these, what has been idle for longest is forgotten.
MAX_PROJECTS = 2000
MAX_ENVIRONMENTS = 20
MAX_SOURCES = 500
# A source that has been silent for this long is taken to have been retired.
RETIRED_SECONDS = 14 * 86_400.0
# An activity record may be this late, so a silence waits for it.
_WINDOW_SECONDS = 6.0
_CAP = "services_models_and_tools"


class SignalsState(Struct):
    # By project, then environment.
    scenes: dict[str, dict[str, Scene]] = field(default_factory=dict)
    book: FindingBook = field(default_factory=FindingBook)
    silences: Deadlines = field(default_factory=Deadlines)
    # For each timer: project, environment, service and agent.
    timed: dict[str, tuple[str, str, str, str]] = field(default_factory=dict)
    losers: Evictions = field(default_factory=Evictions)


class Signals:
    def __init__(self, state: SignalsState) -> None:
        self._state = state

    def take(self, activity: Activity, at: float) -> None:
        scene = self._scene(activity.project, activity.environment, at)
        scene.seen_at = at
        judge = Judge(scene, self._state.book, at)
        judge.take(activity)
        if scene.has_lost:
            scene.has_lost = False
            self._state.losers.note(self._state.book, scene.project, _CAP, MAX_BASELINES, at)
        for pulse in activity.pulses:
            self._take_pulse(scene, pulse, judge, at)

    def take_announced_change(self, event: Event) -> None:
        scope = [f"service:{event.service}"] if event.service and event.what == "deploy" else [f"agent:{event.agent}"]
        before, after = (event.before or "")[:60], (event.after or "")[:60]
        change = Change(min(event.ts, event.arrived), event.what or "config", scope, before, after)
        for scene in self._state.scenes.get(event.project, {}).values():
            if event.environment in (None, scene.environment):
                scene.changes.add(change)

    def take_change(self, seen: DriftChange) -> None:
        """Of a prompt, tools or settings, as drift noticed it. New models and versions show in activity sooner."""
        if seen.source == "observed" and seen.what not in ("model", "version"):
            for scene in self._state.scenes.get(seen.project, {}).values():
                if seen.component in scene.agents:
                    scene.changes.add(Change(seen.ts, seen.what, [f"agent:{seen.component}"], "", ""))

    def tick(self, now: float) -> None:
        state = self._state
        if state.silences.any_due(now):
            for at, key in state.silences.pop_due(now):
                self._wake(key, at)
        if state.losers.any_due(now):
            state.losers.resolve_due(state.book, _CAP, now)

    def next_due(self) -> float:
        return min(self._state.silences.next_due(), self._state.losers.next_due())

    def discount(self, since: float, until: float) -> None:
        """Headwater was not listening for that time, which is no part of anyone's silence."""
        for project in self._state.scenes:
            for source in self._sources(project):
                source.deaf += until - max(since, min(until, source.heard_at))

    def count(self, finding: Finding, at: float) -> bool:
        """Add a run's finding to its rate. Returns whether findings like it are usual."""
        scene = self.scene_of(finding)
        if scene is None:
            return False
        name = finding.code, finding.agent or "", str(finding.data.get("tool") or "")
        if name not in scene.modes:
            if len(scene.modes) >= MAX_MODES:
                idlest = min(
                    scene.modes, key=lambda each: (scene.modes[each].onset is not None, scene.modes[each].last_at)
                )
                if scene.modes[idlest].onset:
                    return False
                del scene.modes[idlest]
                scene.has_lost = True
            agent = scene.agents.get(name[1])
            scene.modes[name] = Mode(agent.service if agent else "", 0.0)
        mode = scene.modes[name]
        runs = scene.runs.get(mode.service, 0.0)
        mode.add(runs, at, finding.run_id or "")
        mode.detail = finding.detail[:300]
        Judge(scene, self._state.book, at).review_mode(name, mode)
        return mode.is_usual(runs)

    def accept(self, finding: Finding, at: float) -> None:
        if scene := self.scene_of(finding):
            Judge(scene, self._state.book, at).accept(finding.key)

    def scene_of(self, finding: Finding) -> Scene | None:
        """Its environment's, else the busiest that knows its agent."""
        scenes = self._state.scenes.get(finding.project, {})
        if isinstance(environment := finding.data.get("environment"), str):
            return scenes.get(environment)
        return max(self.scenes_knowing(finding), key=lambda scene: scene.runs.get("", 0.0), default=None)

    def scenes_knowing(self, finding: Finding) -> list[Scene]:
        scenes = self._state.scenes.get(finding.project, {}).values()
        return [scene for scene in scenes if not finding.agent or finding.agent in scene.agents]

    def suspects(self, finding: Finding, since: float, at: float) -> bool:
        """Whether a signal may be about to name what is behind this finding, which began then."""
        scene = self.scene_of(finding)
        agent = scene.agents.get(finding.agent or "") if scene else None
        if code_of(finding.code).is_absence:
            sources = scene.sources.values() if scene else self._sources(finding.project)
            for source in sources:
                is_its_own = agent is None or source.service == agent.service
                is_quiet = not source.is_silent and source.heard_at <= since + 2 * _WINDOW_SECONDS
                if is_its_own and is_quiet and (source.deadline() < at + 2 * SHORTEST or at - since < 0.75 * SHORTEST):
                    return True
        near = {f"agent:{finding.agent}", f"service:{agent.service if agent else ''}", *finding.data.get("scope", ())}
        # Drift counts the calls that worked on a retry, so it sees a failing provider a little sooner.
        ignored = None if code_of(finding.code).pages == "harm" else "stumbled"
        for names, signal in scene.signals.items() if scene else ():
            if not signal.rises or (measure := measure_of(*names)).code == finding.code or names[1] == ignored:
                continue
            for rise in signal.rises.values():
                is_near = finding.agent is None or not near.isdisjoint(rise.harm.labels)
                if rise.score >= 2 * WORTH_A_LOOK and is_near and rise.estimate(measure).sums.is_harm(measure):
                    return True
        return False

    def _sources(self, project: str) -> list[Source]:
        return [source for scene in self._state.scenes.get(project, {}).values() for source in scene.sources.values()]

    def _scene(self, project: str, environment: str, at: float) -> Scene:
        projects = self._state.scenes
        if project not in projects and len(projects) >= MAX_PROJECTS:
            idle = sorted(projects, key=lambda name: max(map(_worth, projects[name].values())))
            for name in idle[: MAX_PROJECTS // 10]:
                for scene in projects.pop(name).values():
                    self._forget(scene, at)
        scenes = projects.setdefault(project, {})
        if environment not in scenes:
            if len(scenes) >= MAX_ENVIRONMENTS:
                self._forget(scenes.pop(min(scenes, key=lambda name: _worth(scenes[name]))), at)
            scenes[environment] = Scene(project, environment, at)
        return scenes[environment]

    def _forget(self, scene: Scene, at: float) -> None:
        book = self._state.book
        if scene.runs.get("", 0.0) >= ESTABLISHED:
            self._state.losers.note(book, scene.project, _CAP, MAX_PROJECTS, at)
        for name in scene.sources:
            self._state.timed.pop(key := repr((scene.project, scene.environment, *name)), None)
            self._state.silences.cancel(key)
        for finding in list(book.open.get(scene.project, {}).values()):
            if finding.data.get("environment") == scene.environment:
                book.resolve(scene.project, finding.key, at, "Headwater had no room left to watch it.")

    def _take_pulse(self, scene: Scene, pulse: Pulse, judge: Judge, at: float) -> None:
        name = pulse.service, "" if pulse.service else pulse.agent
        if name not in scene.sources:
            if len(scene.sources) >= MAX_SOURCES:
                brief = min(
                    scene.sources, key=lambda each: (scene.sources[each].is_silent, len(scene.sources[each].gaps))
                )
                judge.resolve(judge.key("silence", *brief), "Headwater had no room left to watch it.")
                scene.has_lost |= len(scene.sources.pop(brief).gaps) >= ESTABLISHED
            scene.sources[name] = Source(pulse.service, pulse.agent, pulse.heard_at)
        source = scene.sources[name]
        if source.take(pulse) and source.is_silent:
            source.is_silent = False
            judge.resolve(judge.key("silence", *name), "It is sending again.")
        if not source.is_silent:
            # Its deadline is worked out only if it stays quiet for as long as any silence must last.
            self._set_timer(scene, name, max(at, source.heard_at + SHORTEST + _WINDOW_SECONDS))

    def _set_timer(self, scene: Scene, name: tuple[str, str], at: float) -> None:
        place = scene.project, scene.environment, *name
        key = repr(place)
        self._state.timed[key] = place
        self._state.silences.set(key, at)

    def _wake(self, key: str, at: float) -> None:
        project, environment, service, agent = self._state.timed.pop(key)
        scene = self._state.scenes.get(project, {}).get(environment)
        source = scene.sources.get((service, agent)) if scene else None
        if scene is None or source is None:
            return
        judge, retired_at = Judge(scene, self._state.book, at), source.heard_at + RETIRED_SECONDS
        due = at if source.is_silent else source.deadline() + _WINDOW_SECONDS
        if due <= at and not source.is_silent:
            due = source.deadline(thinning_around(source, scene.sources.values(), at)) + _WINDOW_SECONDS
        if due <= at:
            # It is revised as it grows, which a threshold that a false alarm has raised needs.
            source.is_silent, due = True, at + (at - source.heard_at) / 2
            judge.file(silence_report(scene, source, at), judge.key("silence", service, agent))
        # A weekly or monthly job is not retired between its runs.
        retired_at = max(retired_at, source.heard_at + 3 * max(source.gaps, default=0.0))
        if at >= retired_at and (source.is_silent or due == math.inf):
            del scene.sources[service, agent]
            judge.resolve(judge.key("silence", service, agent), "It is taken to have been retired.")
        else:
            self._set_timer(scene, (service, agent), min(due, retired_at) if at < retired_at else due)


def _worth(scene: Scene) -> float:
    """A long life counts as recent, so that a flood of one-run projects cannot push out a quiet, established one."""
    return scene.seen_at + min(scene.seen_at - scene.first_at, 86_400.0)
