"""Each version's runs, as lists of values by component, metric and task type."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from headwater_processors.drift.measures import ROUTE, Row, component_key
from headwater_schemas.drift import METRICS, Metric
from headwater_schemas.run import AgentFigures

# Every run of an agent has a value of this metric.
_TOOL_CALLS = next(metric for metric in METRICS["agent"] if metric.name == "tool_calls")
# Of each kind, the commonest. More would mean that ids are being sent as names.
_MAX_NAMES = 30

Values = dict[tuple[str, Metric], dict[str, list[float]]]


class Measured(NamedTuple):
    """One run: what drift measured, and, where its summary is still kept, what that and its scores add."""

    task_type: str
    figures: dict[str, Row]
    agents: dict[str, AgentFigures] | None = None
    failed_agent: str | None = None
    # Each score's name, the agent that it is about if any, and its value.
    scores: Sequence[tuple[str, str, float]] = ()


def values_of(sides: tuple[Sequence[Measured], Sequence[Measured]]) -> tuple[Values, Values]:
    base, target = _values(sides[0]), _values(sides[1])
    _add_untaken_choices(base, target)
    _add_untaken_choices(target, base)
    every = [*sides[0], *sides[1]]
    flags = _commonest(flag for run in every for agent in (run.agents or {}).values() for flag in agent.flags or ())
    scores = _commonest(name for run in every for name, _, _ in run.scores)
    for values, runs in ((base, sides[0]), (target, sides[1])):
        for run in runs:
            for place, value in (*_flagged(run, flags), *_scored(run, scores)):
                values[place].setdefault(run.task_type, []).append(value)
    for place in [place for place in base if place[1].family == "flag"]:
        if not any(value for side in (base, target) for seen in side.get(place, {}).values() for value in seen):
            # An agent that never has the flag would only be one more test to allow for.
            del base[place]
    return base, target


def _commonest(names: Iterable[str]) -> list[str]:
    return [name for name, _ in Counter(names).most_common(_MAX_NAMES)]


def _flagged(run: Measured, flags: list[str]) -> Iterator[tuple[tuple[str, Metric], float]]:
    """Calls in one run are not independent, so a run counts once."""
    for flag in flags if run.agents else ():
        metric = Metric(f"flag:{flag}", f"runs flagged {flag}", "share", "outcome", 1, "flag")
        for name, agent in (run.agents or {}).items():
            yield (component_key("agent", name), metric), float(flag in (agent.flags or ()))


def _scored(run: Measured, names: list[str]) -> Iterator[tuple[tuple[str, Metric], float]]:
    for name, agent, value in run.scores:
        if name in names:
            metric = Metric(f"score:{name}", f"{name} score", "score", "outcome", -1, "score")
            yield (component_key("agent", agent) if agent else ROUTE, metric), value


def _values(runs: Iterable[Measured]) -> Values:
    rows: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for run in runs:
        for key, row in run.figures.items():
            rows[key, run.task_type].append(row)
    values: Values = defaultdict(dict)
    for (key, task_type), measured in rows.items():
        for metric, column in zip(METRICS[key.partition("/")[0]], zip(*measured, strict=False), strict=False):
            values[key, metric][task_type] = [value for value in column if value is not None]
    return values


def _add_untaken_choices(values: Values, other: Values) -> None:
    """A handoff that only the other version ever took had a share of zero in this one."""
    for key, metric in other:
        if key.startswith("choice/"):
            turns = values.get((f"agent/{key.split('/')[1]}", _TOOL_CALLS), {})
            for task_type, seen in turns.items():
                values[key, metric].setdefault(task_type, [0.0] * len(seen))
