"""From an incident's signals to its onset, root, path and trigger."""

from msgspec.structs import replace

from headwater_processors.drift.changes import WHATS, Change
from headwater_processors.drift.state import Diagnosis, Project, Signal
from headwater_processors.drift.walk import Node, Walk
from headwater_processors.drift.window import Context, Profile, Window

# A change may take this many runs to show.
_TRIGGER_LEAD = 20
# An onset is an estimate: a change that fits the data within this log likelihood of the best one is "at" it.
_ONSET_TOLERANCE = 5.0
_CARRIED = ("output", "input", "route", "tools")


def diagnose(context: Context, signals: list[Signal], lead: Signal, other_onsets: list[int]) -> Diagnosis:
    project, profile = context.project, Profile.of(context.project, lead)
    onset = lead.canary or (profile.best if profile.runs and not lead.recovery else lead.onset)
    walk = Walk(Window(context, onset, other_onsets, lead.canary), lead.place.task_type)
    timely, releases = (
        [
            change
            for change in changes
            if _is_timely(project, change, onset, profile) and project.first_run_after(change) > walk.window.start + 2
        ]
        for changes in (project.changes, project.releases)
    )
    signals = [each for each in signals if each.place.task_type == walk.task_type and each.is_drift] or [lead]
    root = _root(walk, signals, timely)
    shared_by = walk.fellow_sufferers(root) if root else []
    clear = root is not None and not shared_by
    if root is None or shared_by:
        root = () if shared_by else _symptom(walk, signals, lead)
    trigger = _trigger(walk, root, timely)
    if trigger and not shared_by:
        root = root or (trigger.component,)
    trigger = trigger or _release(walk, root, releases)
    onset_at = project.mark(onset).started_at
    if trigger:
        if profile.loss(project.first_run_after(trigger)) <= _ONSET_TOLERANCE:
            onset, onset_at = project.first_run_after(trigger), trigger.ts
        onset_at = max(onset_at, trigger.ts)
    chose = any(each.place.key.startswith("choice/") and walk.start(each.place) == root for each in signals)
    routing = len(root) == 1 and (chose or walk.routing_effect(*root) > 0) and not _moved_itself(walk, root, signals)
    path = _path(walk, root, signals)
    # A copy, since the change itself goes on being updated.
    trigger = replace(trigger, excluded=[]) if trigger else None
    return Diagnosis(root, clear, routing, walk.root_input(root), path, trigger, onset, onset_at, shared_by)


def _is_timely(project: Project, change: Change, onset: int, profile: Profile) -> bool:
    run = project.first_run_after(change)
    if run > project.runs or not project.remembers(run - 1):
        return False
    return onset - _TRIGGER_LEAD <= run <= onset or profile.loss(run) <= _ONSET_TOLERANCE


def _root(walk: Walk, signals: list[Signal], timely: list[Change]) -> Node | None:
    """Of the sources behind the signals, the one with the most evidence at or below it."""
    causes = [(each.place, each.evidence) for each in signals if each.confirmed and each.place.metric.role == "cause"]
    causes = causes or [(place, shift.evidence) for place, shift in walk.search()]
    explained: dict[Node, float] = {}
    starts = [(walk.start(place), evidence) for place, evidence in causes]
    # Only sizes and routes are handed on. Failing or slow calls lead upstream only if a signal is there too.
    carried = {
        walk.start(place) for place, _ in causes if place.metric.family in _CARRIED or place.metric.name == "latency_ms"
    }
    sources = {start: walk.sources(start) if start in carried else [start] for start, _ in starts}
    for source in (source for found in sources.values() for source in found):
        below = walk.graph.downstream(source)
        explained[source] = sum(weight for start, weight in starts if source in sources[start] or start[0] in below)
    changed = {(change.component,) for change in timely}

    def rank(node: Node) -> tuple[float, bool, float]:
        # A change on an agent whose shift is only an echo of the cycle's is a coincidence.
        largest = max(walk.output_effect(other) for other in explained)
        return explained[node], node in changed and walk.output_effect(node) >= 0.7 * largest, walk.output_effect(node)

    return max(explained, key=rank, default=None)


def _symptom(walk: Walk, signals: list[Signal], lead: Signal) -> Node:
    """With no cause in sight: the agent that fails, else wherever the lead signal is."""
    failing = [each for each in signals if each.is_harm and walk.start(each.place)]
    return walk.start(max(failing, key=lambda each: each.evidence, default=lead).place)


def _trigger(walk: Walk, root: Node, timely: list[Change]) -> Change | None:
    """The timely change nearest to the root, on it or upstream. Every agent is upstream of the route."""
    agents = walk.graph.upstream(root[0]) if root else [each.names[0] for each in walk.track.of_kind("agent")]
    project, onset = walk.window.project, walk.window.onset
    return min(
        (change for change in timely if change.component in agents),
        key=lambda change: (
            agents.index(change.component) if root else 0,
            abs(project.first_run_after(change) - onset) // 3,
            WHATS.index(change.what),
            change.source != "event",
        ),
        default=None,
    )


def _release(walk: Walk, root: Node, releases: list[Change]) -> Change | None:
    """The new version that the root began to run under, nearest to the onset."""
    project, onset = walk.window.project, walk.window.onset
    return min(
        (each for each in releases if each.task_type == walk.task_type and root[:1] in ((), (each.component,))),
        key=lambda each: abs(project.first_run_after(each) - onset),
        default=None,
    )


def _moved_itself(walk: Walk, root: Node, signals: list[Signal]) -> bool:
    """Whether the agent's own work moved more than its choices did."""
    own = [each for each in signals if each.place.key.startswith("agent/") and walk.start(each.place) == root]
    return any(each.place.metric.role == "cause" and each.effect > walk.routing_effect(*root) for each in own)


def _path(walk: Walk, root: Node, signals: list[Signal]) -> list[str]:
    """To the agent whose outcome suffered, else to the furthest one with a signal."""
    paths = walk.graph.downstream(root)
    reached = [
        (each.is_harm, len(paths[names[-1]]), paths[names[-1]])
        for each in signals
        if (names := walk.window.project.component(each.place).names) and names[-1] in paths
        if each.is_harm or (each.place.metric.role == "cause" and each.effect >= 1)
    ]
    return max(reached)[2] if reached else list(root)
