"""Which agent or handoff a difference between two versions comes from."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from headwater_processors.drift.comparison.differences import Difference
from headwater_processors.drift.comparison.samples import Measured
from headwater_schemas.drift import component_label

Sides = tuple[Sequence[Measured], Sequence[Measured]]


def find_suspect(moved: list[Difference], changed: Collection[str], sides: Sides) -> str | None:
    """One whose own work moved and that leads to the harm, else the one that fails, else the one that spends."""
    broken = [each for each in moved if each.role == "outcome" and each.verdict == "worse"]
    failing = {each.component: _magnitude(each) for each in broken if each.kind == "agent"}
    # A turn fails around one that fails inside it. Summaries name the innermost.
    ended = _added_failures(sides) if any(each.metric in ("success", "error_rate") for each in broken) else Counter()
    if ended and ended.most_common(1)[0][1] > ended.total() / 2:
        failing.setdefault(ended.most_common(1)[0][0], 0.0)
    sizes = _own_shifts(moved)
    if failing:
        feeding = _feeding(failing, sides[1])
        sizes = {name: size for name, size in sizes.items() if name in failing or name.rpartition("->")[2] in feeding}
    if large := [name for name, size in sizes.items() if size >= max(sizes.values()) / 2]:
        return max(large, key=lambda name: (name in failing, name in changed, sizes[name]))
    if failing:
        return max(failing, key=lambda name: (ended[name], failing[name]))
    only_change = next(iter(changed)) if len(changed) == 1 and broken else None
    return _spender(moved, sides) or only_change


def _own_shifts(moved: list[Difference]) -> dict[str, float]:
    """The components that moved by more than their input did, and how far."""
    causes = [each for each in moved if each.role == "cause" and each.verdict != "better"]
    wrote = {each.component: _magnitude(each) for each in causes if each.metric == "output_tokens"}
    received: dict[str, float] = defaultdict(float)
    for each in causes:
        if each.metric == "payload_tokens":
            receiver = each.component.rpartition("->")[2]
            received[receiver] = max(received[receiver], _magnitude(each))
    sizes: dict[str, float] = defaultdict(float)
    for each in causes:
        sender = each.component.partition("->")[0]
        name = sender if each.kind == "choice" else each.component
        # Shifts fade as they travel, so an agent that moved less than its input only passed one on.
        passed_on = sender in wrote if each.kind == "handoff" else wrote.get(name, 0.0) < received[name]
        if not passed_on:
            sizes[name] = max(sizes[name], _magnitude(each))
    return sizes


def _added_failures(sides: Sides) -> Counter[str]:
    """How many more of the target's runs each agent brought down than the base's rate explains."""
    base, target = (Counter(run.failed_agent for run in side if run.failed_agent) for side in sides)
    return target - Counter({name: round(count * len(sides[1]) / len(sides[0])) for name, count in base.items()})


def _feeding(agents: Collection[str], runs: Sequence[Measured]) -> set[str]:
    """Those agents, and all that hand work towards them. With no handoff known, any agent may."""
    keys = {key for run in runs for key in run.figures}
    pairs = [component_label(key).partition("->") for key in keys if key.startswith("handoff/")]
    reached = set(agents) if pairs else set(map(component_label, keys))
    while more := {sender for sender, _, receiver in pairs if receiver in reached} - reached:
        reached |= more
    return reached


def _spender(moved: list[Difference], sides: Sides) -> str | None:
    """The agent that accounts for most of a rise in cost or time."""
    worse = [each.unit for each in moved if each.kind == "route" and each.verdict == "worse"]
    if "usd" not in worse and "ms" not in worse:
        return None
    added: dict[str, float] = defaultdict(float)
    for sign, runs in zip((-1, 1), sides, strict=True):
        known = [run.agents for run in runs if run.agents]
        for agents in known:
            for name, agent in agents.items():
                added[name] += sign * ((agent.cost_usd if "usd" in worse else agent.latency_ms) or 0.0) / len(known)
    total = sum(each for each in added.values() if each > 0)
    return next((name for name, each in added.items() if each > 0.6 * total > 0), None)


def _magnitude(difference: Difference) -> float:
    return abs(math.log1p(max(-0.99, difference.size))) if difference.relative else 2 * min(1, abs(difference.size))
