"""Whether a finding is reason to tell someone, and what it says of its own cause."""

import math
from typing import Any, Literal

import msgspec

from headwater_processors.signals.scene import Scene
from headwater_schemas.catalogue import code_of
from headwater_schemas.finding import SEVERITY_RANK, Finding
from headwater_schemas.incident import Cause
from headwater_schemas.rules.notify import NotifyRules
from headwater_schemas.rules.section import matches
from headwater_schemas.times import parse_time

# `now`: at once. `unless_usual`: unless findings like it are usual, or a signal is about to name its cause.
# `soon`: unless a signal is about to. `by_rate`: only through a rise in its rate. `no`: it is only shown.
# `unless_it_passes`: as `unless_usual`, but its run is first given time to end well.
Urge = Literal["now", "soon", "unless_usual", "unless_it_passes", "by_rate", "no"]
# These may be only the effect of something that another signal is about to name.
_EFFECTS = frozenset({"dearer", "failure_mode_rise"})
# An agent whose tools fail in this share of runs will now and then fail three times in a row.
_OFTEN_FAILING = 0.003
_DEPLOY_SECONDS, _DEPLOY_ANNOUNCED = 120.0, 60.0
_FEW_RUNS, _ENOUGH_RUNS = 3, 150
# Real agents' runs have long tails. One that is far past its kind pages only once it is also this large.
_RUNAWAY = {"calls": 200, "tokens": 1_000_000, "cost_usd": 5.0}


def is_muted(finding: Finding, rules: NotifyRules) -> bool:
    return (
        finding.historic
        or rules.page == "never"
        or SEVERITY_RANK[severity_of(finding, rules)] > SEVERITY_RANK[rules.page or "warn"]
        or any(matches(pattern, finding.code) for pattern in rules.mute)
    )


def urge_of(finding: Finding, rules: NotifyRules, scene: Scene | None) -> Urge:
    policy = code_of(finding.code).pages
    if rules.page is not None:
        return "now"
    if policy == "always":
        return "soon" if finding.code in _EFFECTS else "now"
    if policy == "harm":
        return "soon" if finding.data.get("harm") else "no"
    if policy == "never":
        return "no"
    if finding.code == "spike":
        return "unless_usual" if finding.data.get("is_long") else "no"
    if finding.code == "stall" and scene and _was_cut_by_a_deploy(finding, scene):
        return "by_rate"
    if finding.code == "runaway_run":
        is_large = any(each["value"] >= _RUNAWAY.get(each["metric"], math.inf) for each in finding.data["signals"])
        return "unless_usual" if is_large else "by_rate"
    if finding.severity != "alert":
        return "by_rate"
    is_short_loop = finding.code == "retry_loop" and finding.data.get("count", 0) < 2 * finding.data.get("limit", 0)
    return _urge_of_a_short_loop(finding, scene) if is_short_loop and scene else "unless_usual"


def severity_of(finding: Finding, rules: NotifyRules) -> Literal["alert", "warn", "info"]:
    """With no rule, a drift is as severe as what it harms."""
    harm = finding.data.get("harm")
    if rules.page is None and harm:
        return "alert" if "outcome" in harm else "warn"
    return finding.severity


def _urge_of_a_short_loop(finding: Finding, scene: Scene) -> Urge:
    """It is bad luck, unless its agent is known to be free of tool failures. Either way it pages if it doubles."""
    # Someone who is trying out a first run or two wants to hear of it. A new agent among others has yet to be known.
    if scene.runs.get("", 0.0) < _FEW_RUNS and sum(each.begun for each in scene.sources.values()) < _FEW_RUNS:
        return "unless_usual"
    agent = scene.agents.get(finding.agent or "")
    # One of the failures may be this run's own.
    if agent is None or agent.tool_runs < _ENOUGH_RUNS or agent.tool_failures - 1 >= _OFTEN_FAILING * agent.tool_runs:
        return "by_rate"
    return "unless_it_passes"


def _was_cut_by_a_deploy(stall: Finding, scene: Scene) -> bool:
    """Its process was stopped just before a new version began, and there is nothing left to cancel."""
    agent, since = scene.agents.get(stall.agent or ""), onset_of(stall)
    own = [f"service:{agent.service}"] if agent and agent.service else []
    deploys = [
        each for each in scene.changes.recent if each.what == "deploy" or (each.what, each.scope) == ("version", own)
    ]
    return any(-_DEPLOY_ANNOUNCED * (each.what == "deploy") <= each.at - since <= _DEPLOY_SECONDS for each in deploys)


def onset_of(finding: Finding) -> float:
    """When its trouble began, which for an absence is well before it opened."""
    data = finding.data
    if isinstance(written := data.get("onset") or (finding.code != "budget" and data.get("since")), str):
        return parse_time(written)
    waited = data.get("limit_s") if code_of(finding.code).is_absence else None
    return parse_time(finding.opened_at) - (waited if isinstance(waited, int | float) else 0.0)


def cause_of(finding: Finding, scene: Scene | None) -> Cause:
    data = finding.data
    if isinstance(data.get("cause"), dict):
        try:
            return msgspec.convert(data["cause"], Cause)
        except msgspec.ValidationError:
            # A monitor may be split by a label that is no kind of cause.
            return Cause("project", finding.project)
    if "root" in data:
        return _cause_of_drift(finding, data, scene)
    if finding.code in ("retry_loop", "stall") and data.get("tool"):
        return Cause("tool", data["tool"])
    return Cause("agent", finding.agent) if finding.agent else Cause("project", finding.project)


def shared_cause(agents: list[str], project: str, scene: Scene | None) -> Cause:
    """What several agents in the same trouble have in common."""
    known = [scene.agents[name] for name in agents if name in scene.agents] if scene else []
    providers, services = {agent.provider for agent in known}, {agent.service for agent in known}
    if len(known) == len(agents) and len(providers) == 1 and known[0].provider:
        return Cause("provider", known[0].provider)
    return Cause("service", known[0].service) if len(services) == 1 and known[0].service else Cause("project", project)


def _cause_of_drift(finding: Finding, data: dict[str, Any], scene: Scene | None) -> Cause:
    trigger = data.get("trigger") or {}
    if trigger.get("what") == "version" and not (finding.agent and data.get("clear_cause")):
        return Cause("version", trigger["after"])
    if data.get("shared_by"):
        return shared_cause(data["shared_by"], finding.project, scene)
    if finding.code == "agent_drift":
        return Cause("agent", data["root"])
    return Cause("handoff" if finding.code == "handoff_drift" else "route", data["root"])
