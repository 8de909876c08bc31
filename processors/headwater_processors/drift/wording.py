"""An incident as a finding: its level, its numbers, a sentence that says only what was tested, and what to check."""

import math
from collections import Counter
from typing import Any

from headwater_processors.drift import review
from headwater_processors.drift.changes import VERSION, Change
from headwater_processors.drift.state import Incident, Project, Signal
from headwater_schemas.drift import (
    ChangeData,
    DriftData,
    Level,
    RootInput,
    SignalData,
    component_label,
    format_value,
    series_name,
)
from headwater_schemas.times import iso

_SEVERITY = {"critical": "alert", "drift": "alert", "candidate": "warn", "watch": "info"}
_MAX_SIGNALS = 12
_EXAMPLES = 3
# A companion was found among many series, so it takes more than being listed to raise a level.
_STRONG_COMPANION = 10.0
_STRONG_AT_ROOT = 7.0
_CHECKS = {
    "output": "Read {root}'s output in {runs}: look for what is missing or added, and for a token limit.",
    "input": "Read what {root} was given in {runs}: its prompt, retrieved context and history.",
    "time": "See whether {root}'s model provider, tools or host slowed at {onset}: status pages, rate limits, queues.",
    "cost": "Check the price and the cache hit rate of {root}'s model since {onset}.",
    "tools": "Compare the tools that {root} calls in {runs}.",
    "tool errors": "Read the errors of {tools} in {runs}: credentials, quotas, or a changed API.",
    "model errors": "Read the errors of {root}'s model calls in {runs}: rate limits, timeouts, context length.",
    "retries": "See which calls {root} retries in {runs}, and why they failed first.",
    "payload": "Inspect the code that builds the {root} payload for a cut, filter or summary, in {runs}.",
    "route": "Read the routing decisions of {root} in {runs}: did the tasks change, or the rule?",
    "outcome": "Read how {runs} ended.",
}


def level_of(project: Project, incident: Incident) -> Level:
    strong = [
        each
        for each in incident.signals
        if each.is_drift and not each.is_harm and each.effect >= 0.8
        if each.confirmed
        or each.evidence >= (_STRONG_AT_ROOT if _at_root(project, incident, each) else _STRONG_COMPANION)
    ]
    if incident.harmful:
        # Failures cut runs short, so the route's shape does not corroborate them.
        if any(each.place.metric.role == "cause" or each.place.metric.family in ("time", "cost") for each in strong):
            return "critical" if incident.diagnosis.trigger else "drift"
        return "candidate"
    own = [each for each in strong if _at_root(project, incident, each)]
    families = {each.place.metric.family for each in own if each.confirmed or each.evidence >= _STRONG_COMPANION}
    return "candidate" if len(families) > 1 else "watch"


def _at_root(project: Project, incident: Incident, signal: Signal) -> bool:
    return signal.place.metric.role == "cause" and review.at(project, signal, incident.diagnosis.root)


def outline(project: Project, incident: Incident) -> str:
    """What the finding says apart from its numbers. When this changes, it is revised at once."""
    found = incident.diagnosis
    trigger = found.trigger and (found.trigger.component, found.trigger.ts, found.trigger.what, found.trigger.canary)
    own = sum(signal.confirmed and _at_root(project, incident, signal) for signal in incident.signals)
    state = (level_of(project, incident), incident.harm, incident.historic)
    return repr((found.root, found.routing, found.path, found.shared_by, own, trigger, *state))


def describe(project: Project, incident: Incident) -> dict[str, Any]:
    """The arguments of `FindingBook.report`."""
    found, level = incident.diagnosis, level_of(project, incident)
    signals = _ranked(project, incident)
    _choose_examples(project, incident, signals[0])
    root_input = _root_input(project, incident, signals)
    sure = found.clear and root_input == "stable"
    data = DriftData(
        root="->".join(found.root) or "route",
        clear_cause=found.clear,
        path=list(found.path),
        onset=iso(found.onset_at),
        trigger=_change_data(found.trigger) if found.trigger else None,
        signals=[_signal_data(project, incident, signal) for signal in signals],
        level=level,
        harm=list(incident.harm),
        shared_by=list(found.shared_by),
        environment=project.environment or None,
        confidence="low"
        if not found.clear
        else "high"
        if sure and (found.trigger or signals[0].runs >= 30)
        else "medium",
        root_input=root_input,
        example_runs=incident.example_runs,
        baseline_runs=incident.baseline_runs,
        related_changes=[_change_data(change) for change in _related(project, incident)],
        next_checks=[],
    )
    data["next_checks"] = _next_checks(project, incident, signals, data)
    harm = max((abs(each.after - each.baseline.center) for each in signals if each.is_harm), default=None)
    is_route = found.routing or not found.root
    return {
        "code": "route_drift" if is_route else "handoff_drift" if len(found.root) == 2 else "agent_drift",
        "severity": _SEVERITY[level],
        "agent": found.root[0] if found.root else None,
        "detail": _detail(data, is_handoff=len(found.root) == 2),
        "data": dict(data),
        "impact": round(min(0.45, 0.05 * signals[0].effect) if harm is None else 0.5 + min(0.5, harm / 2), 3),
    }


def _root_input(project: Project, incident: Incident, signals: list[Signal]) -> RootInput:
    """The walk tested the input around one onset. A signal may since have shown that it moved."""
    root = incident.diagnosis.root
    for signal in signals:
        names, metric = project.component(signal.place).names, signal.place.metric.name
        if len(root) == 2:
            is_input = (names, metric) == (root[:1], "output_tokens")
        else:
            is_input = (names, metric) == (root, "input_tokens") or (names[1:], metric) == (root, "payload_tokens")
        if is_input:
            return "moved"
    return incident.diagnosis.root_input


def _ranked(project: Project, incident: Incident) -> list[Signal]:
    def rank(signal: Signal) -> tuple[float, ...]:
        is_cause = signal.place.metric.role == "cause" and signal.is_drift
        at_root = is_cause and _at_root(project, incident, signal)
        # Time follows from tokens and tool calls, so it comes after them.
        is_first = at_root and signal.effect >= 1 and signal.place.metric.family != "time"
        return at_root, signal.is_harm, is_cause, signal.confirmed, is_first, signal.evidence

    shown = [signal for signal in incident.signals if signal.confirmed or signal.is_harm or _is_notable(signal)]
    return sorted(shown, key=rank, reverse=True)[:_MAX_SIGNALS]


def _is_notable(signal: Signal) -> bool:
    return signal.effect >= 0.8 and signal.place.metric.role != "outcome"


def _choose_examples(project: Project, incident: Incident, signal: Signal) -> None:
    """Early runs that show the shift, and the last ordinary ones before it. They are kept once those are forgotten."""
    middle = (signal.baseline.center + signal.after) / 2
    runs, values = project.history(signal)
    if runs and runs[0] < incident.onset and project.remembers(incident.onset - 1):
        sides: dict[tuple[bool, bool], list[str]] = {}
        for run, value in zip(runs, values, strict=True):
            if project.remembers(run):
                side = (run >= incident.onset, signal.direction * (value - middle) > 0)
                sides.setdefault(side, []).append(project.mark(run).run_id)
        incident.example_runs = sides.get((True, True), [])[:_EXAMPLES]
        incident.baseline_runs = sides.get((False, False), [])[-_EXAMPLES:]


def _signal_data(project: Project, incident: Incident, signal: Signal) -> SignalData:
    place, metric, before = signal.place, signal.place.metric, signal.baseline.center
    began_later = signal.onset > incident.onset and project.remembers(signal.onset)
    relative = before != 0 and metric.unit not in ("share", "score")
    return SignalData(
        series=series_name(place.task_type, place.key, metric.name, project.environment or ""),
        task_type=place.task_type,
        component=component_label(place.key),
        metric=metric.name,
        label=metric.label,
        unit=metric.unit,
        role=metric.role,
        before=float(f"{before:.5g}"),
        after=float(f"{signal.after:.5g}"),
        size=round(signal.after / before - 1 if relative else signal.after - before, 4),
        relative=relative,
        evidence=round(math.sqrt(2 * signal.evidence), 1),
        runs=signal.runs,
        onset=iso(project.mark(signal.onset).started_at if began_later else incident.diagnosis.onset_at),
        canary=signal.canary is not None,
    )


def _change_data(change: Change) -> ChangeData:
    return ChangeData(
        component=None if change.what == VERSION else change.component,
        what=change.what,
        ts=iso(change.ts),
        before=change.before,
        after=change.after,
        canary=change.canary,
    )


def _related(project: Project, incident: Incident) -> list[Change]:
    near = {
        (change.component, change.what, change.after): change
        for change in project.changes
        if abs(project.first_run_after(change) - incident.onset) <= 20
    }
    if trigger := incident.diagnosis.trigger:
        near.pop((trigger.component, trigger.what, trigger.after), None)
    return list(near.values())[:5]


def _moved(signal: SignalData) -> str:
    before, after = (format_value(signal[side], signal["unit"]) for side in ("before", "after"))
    owner = "the " if signal["component"] == "route" else f"{signal['component']}'s "
    return f"{owner}{signal['label']} {'rose' if signal['size'] > 0 else 'fell'} from {before} to {after}"


def _change_text(change: ChangeData) -> str:
    if change["component"] is None:
        return f"the release of version {change['after']} (after {change['before']})"
    values = f" ({change['before'] or '?'} to {change['after']})" if change["after"] else ""
    return f"{change['component']}'s {change['what']} {'canary' if change['canary'] else 'change'}{values}"


def _detail(data: DriftData, is_handoff: bool) -> str:
    first = data["signals"][0]
    task = f"{first['task_type']} " if first["task_type"] else ""
    where = f" in {data['environment']}" if data["environment"] else ""
    sentences = [f"{_moved(first)} over {first['runs']} {task}{'canary ' * first['canary']}runs{where}."]
    root, trigger = data["root"], data["trigger"]
    if data["shared_by"]:
        sentences.append(f"{_listed(data['shared_by'])} moved alike, so the cause is something that they share.")
    elif not data["clear_cause"]:
        sentences.append("No clear cause: no agent or handoff measurably moved with it.")
    elif data["root_input"] == "stable":
        sentences.append("The sender's output did not move." if is_handoff else f"The input to {root} did not move.")
    sentences.append(f"It began with {_change_text(trigger)}." if trigger else "No recorded change explains it.")
    harm = next((each for each in data["signals"][1:] if each["role"] == "outcome"), None)
    if harm and first["role"] != "outcome":
        sentences.append(f"With it, {_moved(harm)}.")
    text = " ".join(sentences)
    # An agent's name keeps its case.
    return f"T{text[1:]}" if first["component"] == "route" else text


def _listed(agents: list[str]) -> str:
    named = agents if len(agents) <= 5 else [*agents[:4], f"{len(agents) - 4} more agents"]
    return f"{', '.join(named[:-1])} and {named[-1]}"


def _next_checks(project: Project, incident: Incident, signals: list[Signal], data: DriftData) -> list[str]:
    checks = []
    if trigger := data["trigger"]:
        action = "Stop it" if trigger["canary"] else "Roll it back"
        checks.append(f"Review {_change_text(trigger)} at {trigger['ts']}. {action} if it was not meant to do this.")
    runs = f"run {data['example_runs'][0]}" if data["example_runs"] else "the latest runs"
    if data["baseline_runs"]:
        runs += f" (against {data['baseline_runs'][-1]} before)"
    failed = Counter(
        tool
        for run in range(max(incident.onset, project.runs - 100), project.runs + 1)
        for agent, tool in project.mark(run).failed_tools
        if agent == data["root"]
    )
    tools = f"{data['root']}'s " + (f"tool {failed.most_common(1)[0][0]}" if failed else "tools")
    root = "the run" if data["root"] == "route" else data["root"]
    if data["shared_by"]:
        checks.append(f"See what {_listed(data['shared_by'])} share: a model provider, a tool, a host or a network.")
    else:
        for family in _families_to_check(project, incident, signals)[:2]:
            checks.append(_CHECKS[family].format(root=root, runs=runs, onset=data["onset"], tools=tools))
    setup = project.tracks[signals[0].place.task_type].setups.get(data["root"])
    if setup and "prompt" in setup.varying:
        checks.append(f"Ask whether {root}'s prompt was edited. It differs from run to run, so no edit would show.")
    if trigger is None:
        checks.append(
            f"Ask what changed around {data['onset']} that sends no `change` event: data, a dependency, traffic."
        )
    if not incident.harmful:
        checks.append("No outcome has worsened. If this is intended, accept it with `headwater drift --accept ID`.")
    return checks


def _families_to_check(project: Project, incident: Incident, signals: list[Signal]) -> list[str]:
    root = incident.diagnosis.root
    own = [each for each in signals if review.at(project, each, root)] or signals
    metrics = [each.place.metric for each in own if each.is_drift]
    if any(metric.name == "output_tokens" for metric in metrics):
        # These follow from the tokens.
        metrics = [metric for metric in metrics if metric.name not in ("latency_ms", "cost_usd")]
    families = dict.fromkeys(metric.family for metric in metrics)
    return ["payload" if family == "output" and len(root) == 2 else family for family in families]
