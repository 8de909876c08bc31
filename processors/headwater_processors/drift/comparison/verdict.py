"""The verdict on a release, and the sentence that gives it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from headwater_processors.drift.comparison.differences import Difference, differences_between
from headwater_processors.drift.comparison.samples import Measured, values_of
from headwater_processors.drift.comparison.suspects import find_suspect
from headwater_processors.drift.comparison.tails import tail_differences
from headwater_schemas.drift import format_value

# With fewer than this on a side, only a gross regression can show, so finding none means little.
ENOUGH_RUNS = 20

Verdict = Literal["regression", "changed", "same", "too_few_runs"]


class ConfigChange(Struct):
    component: str
    what: str
    before: str
    after: str


class Link(Struct):
    kind: Literal["comparison", "agent", "change", "incident"]
    text: str
    # On `serve`.
    path: str


class Comparison(Struct):
    base: str
    target: str
    # Runs of the task types that both versions have.
    runs: tuple[int, int]
    verdict: Verdict
    headline: str
    # The agent or `a->b` whose behaviour moved while its input did not.
    suspect: str | None
    changes: list[ConfigChange]
    # Every outcome, and each other metric that moved. Worsened outcomes lead.
    differences: list[Difference]
    # Task types that only one version has, which are left out.
    unmatched_task_types: list[str]
    # None if the runs name none, or if the versions share none and all were compared.
    environment: str | None = None
    links: list[Link] = field(default_factory=list)


def compare(
    base: str, target: str, sides: tuple[Sequence[Measured], Sequence[Measured]], changes: list[ConfigChange]
) -> Comparison:
    task_types = [{run.task_type for run in side} for side in sides]
    shared = task_types[0] & task_types[1]
    base_runs, target_runs = (sum(run.task_type in shared for run in side) for side in sides)
    values = values_of(sides)
    differences = [*differences_between(*values), *tail_differences(*values)]
    broken = [each for each in differences if each.role == "outcome" and each.verdict == "worse"]
    moved = [each for each in differences if each.verdict != "same"]
    suspect = find_suspect(moved, {change.component for change in changes}, sides)
    for each in moved if broken else ():
        if each.verdict == "better" and each.role != "outcome":
            # Work that fails or is cut off is quick and cheap.
            each.verdict = "shifted"
    verdict: Verdict = "changed" if moved else "same"
    if broken or min(base_runs, target_runs) < ENOUGH_RUNS:
        verdict = "regression" if broken else "too_few_runs"
    differences.sort(
        key=lambda each: (each not in broken, each.verdict == "same", each.component != suspect and each not in broken)
    )
    changes = sorted(changes, key=lambda each: each.component != suspect)
    unmatched = sorted(task_types[0] ^ task_types[1])
    comparison = Comparison(
        base, target, (base_runs, target_runs), verdict, "", suspect, changes, differences, unmatched
    )
    comparison.headline = _headline(comparison)
    return comparison


def _headline(comparison: Comparison) -> str:
    pair, suspect = f"from {comparison.base} to {comparison.target}", comparison.suspect
    if comparison.verdict == "too_few_runs":
        base_runs, target_runs = comparison.runs
        return f"Too few runs to judge {pair}: {base_runs} and {target_runs} comparable, of {ENOUGH_RUNS} needed each."
    whats = " and ".join(dict.fromkeys(each.what for each in comparison.changes if each.component == suspect))
    cause = f"{suspect}'s {whats} change" if whats else f"a shift in {suspect}, which has no recorded change"
    ending = f"with {cause}" if suspect else "with no clear cause"
    if comparison.verdict == "regression":
        return f"Regression {pair}: {_moved(comparison.differences[0])}, {ending}."
    if worse := [each for each in comparison.differences if each.verdict == "worse"]:
        worst = max(worse, key=lambda each: (each.kind == "route" and each.unit in ("usd", "ms"), each.size))
        return f"No outcome is worse {pair}, but {_moved(worst)}, {ending}."
    if comparison.verdict == "changed":
        return f"No outcome is worse {pair}. Behaviour changed{f' with {cause}' if suspect else ''}."
    return f"No measurable difference {pair}."


def _moved(difference: Difference) -> str:
    owner = "" if difference.kind == "route" else f"{difference.component}'s "
    task = f" on {difference.task_type} tasks" if difference.task_type else ""
    before, after = (format_value(value, difference.unit) for value in (difference.before, difference.after))
    return f"{owner}{difference.label}{task} went from {before} to {after}"
