"""A silence, a fall in a score, a spender's surge and a failure mode's rise, each as a report."""

from typing import cast

from headwater_processors.signals.failure_modes import Mode
from headwater_processors.signals.reports import Report, clock, dollars, listed, percent
from headwater_processors.signals.scene import Scene
from headwater_processors.signals.scores import Fall, Scores, sum_of
from headwater_processors.signals.silence import Source
from headwater_processors.signals.spenders import Surge, Who
from headwater_schemas.catalogue import code_of
from headwater_schemas.durations import format_duration
from headwater_schemas.incident import Cause, CauseKind, Evidence, Hurt, Reading
from headwater_schemas.plurals import counted


def _members(scene: Scene, service: str, agent: str) -> tuple[Cause, Hurt, list[str]]:
    """A service or, without one, the agent that begins runs: as a cause, as those hurt, and as a scope."""
    agents = list(dict.fromkeys(filter(None, [agent, *scene.agents_of(service)])))
    cause = Cause("service", service) if service else Cause("agent", agent) if agent else Cause("project", "")
    scope = [f"service:{service}"] * bool(service) + [f"agent:{name}" for name in agents]
    return cause, Hurt(services=[service] * bool(service), agents=agents[:10]), scope


def silence_report(scene: Scene, source: Source, at: float) -> Report:
    cause, hurt, scope = _members(scene, source.service, source.agent)
    quiet, period, gap = at - source.heard_at, source.period(), source.usual_gap()
    hurt.runs = len(source.cut_off)
    readings = [_quiet_reading(cause, quiet, period or gap or None, False)]
    for other in scene.sources.values():
        if other is not source and other.heard_at > source.heard_at + quiet / 2 and len(readings) <= 5:
            sibling = _members(scene, other.service, other.agent)[0]
            readings.append(_quiet_reading(sibling, max(0.0, at - other.heard_at), other.usual_gap() or None, True))
    evidence = Evidence(readings=readings, hurt=hurt, example_runs=[run_id for _, run_id in source.cut_off[-3:]])
    last = f"Nothing has come from it since {clock(source.heard_at, at)}, {format_duration(quiet)} ago."
    if period:
        predicate, usual = "has missed its schedule", f" It runs every {format_duration(period)}."
    else:
        predicate, usual = (
            "has gone silent",
            f" Runs usually begin within {format_duration(gap)} of each other." * bool(gap),
        )
    cut = f"{counted(hurt.runs, 'run')} stopped midway, as in a crash." if hurt.runs else ""
    change = scene.changes.before(source.heard_at, scope)
    return Report(
        "went_silent",
        "alert",
        cause,
        predicate,
        last + usual,
        cut,
        source.heard_at,
        quiet,
        scope,
        evidence,
        change=change,
    )


def _quiet_reading(cause: Cause, quiet: float, usual: float | None, is_well: bool) -> Reading:
    value, usual = round(quiet, 1), usual and round(usual, 1)
    return Reading(
        kind=cause.kind, name=cause.name, what="quiet for", unit="seconds", value=value, usual=usual, is_well=is_well
    )


def score_report(scene: Scene, key: tuple[str, str, str], scores: Scores, fall: Fall, at: float) -> Report:
    service, agent, name = key
    cause, hurt, scope = _members(scene, service, agent)
    fallen = scores.fallen(fall)
    now = sum_of(fallen)
    change = scene.change_before(fall.onset, scope)
    if change and change.scope and change.scope[-1].startswith("agent:") and change.what in ("model", "prompt", "tool"):
        cause = Cause("agent", change.scope[-1].removeprefix("agent:"))
    elif fall.version:
        cause = Cause("version", fall.version)
    hurt.runs = now.scores
    reading = Reading(
        kind=cause.kind, name=cause.name, what=name, unit="score", value=round(now.mean, 3), usual=round(fall.usual, 3)
    )
    worst = sorted(fallen[-20:], key=lambda grade: grade.total / grade.count)
    evidence = Evidence(
        readings=[reading], hurt=hurt, example_runs=[each.worst_run for each in worst if each.worst_run][:3]
    )
    extent = (
        f"Its {name} score averages {now.mean:.2f} over {counted(now.scores, 'run')} since {clock(fall.onset, at)} "
        f"(usually {fall.usual:.2f})."
    ).replace("score score", "score")
    who = f"It is felt in {service}." if service and cause.name != service else ""
    scope += [f"version:{fall.version}"] * bool(fall.version)
    level = fall.usual - now.mean
    return Report(
        "score_fell", "warn", cause, "is scoring worse", extent, who, fall.onset, level, scope, evidence, name, change
    )


def spend_report(scene: Scene, who: Who, surge: Surge, at: float) -> Report:
    cause, seconds = Cause(cast(CauseKind, who[0]), who[1]), max(1.0, at - surge.onset)
    services = [label.removeprefix("service:") for label in surge.scope if label.startswith("service:")]
    share, usual = round(surge.share, 3), round(surge.usual_share, 3)
    reading = Reading(
        kind=cause.kind, name=cause.name, what="share of all spend", unit="share", value=share, usual=usual
    )
    hurt = Hurt(runs=surge.runs, services=services, tenants=[who[1]] if who[0] == "tenant" else [])
    evidence = Evidence(readings=[reading], hurt=hurt, example_runs=[surge.last_run] * bool(surge.last_run))
    extent = (
        f"{dollars(surge.own)} since {clock(surge.onset, at)}, or {dollars(surge.own / seconds * 3600)} an hour: "
        f"{percent(share)} of all spend (usually at most {percent(usual)})."
    )
    where = f"That is {counted(surge.runs, 'run')}" + (f", in {listed(services)}." if services else ".")
    predicate, change = "is spending far more than usual", scene.changes.before(surge.onset, surge.scope)
    level = surge.own / seconds
    return Report(
        "runaway_spend",
        "warn",
        cause,
        predicate,
        extent,
        where,
        surge.onset,
        level,
        surge.scope,
        evidence,
        change=change,
    )


def mode_report(scene: Scene, key: tuple[str, str, str], mode: Mode, runs: float, at: float) -> Report:
    assert mode.onset is not None
    code, agent, tool = key
    cause, share = Cause("agent", agent), mode.share(runs)
    scope = [f"{kind}:{name}" for kind, name in (("service", mode.service), ("agent", agent), ("tool", tool)) if name]
    what = f"runs with {code}"
    reading = Reading(
        kind="agent", name=agent, what=what, unit="share", value=round(share, 3), usual=round(mode.usual, 3)
    )
    hurt = Hurt(runs=mode.risen, services=[mode.service] * bool(mode.service), agents=[agent])
    evidence = Evidence(readings=[reading], hurt=hurt, example_runs=[run_id for _, _, run_id in mode.seen[-3:]])
    extent = f"{percent(share)} of runs since {clock(mode.onset[1], at)} have {code} (usually {percent(mode.usual)})."
    known = code_of(code)
    return Report(
        "failure_mode_rise",
        "warn",
        cause,
        f"{known.title} far more often",
        extent,
        f"In the latest: {mode.detail}",
        mode.onset[1],
        share - mode.usual,
        scope,
        evidence,
        code,
        scene.change_before(mode.onset[1], scope),
        list(known.checks),
    )
