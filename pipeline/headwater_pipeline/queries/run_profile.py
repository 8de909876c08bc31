"""Figures and remarks that describe one run to a person. None of them is a verdict."""

import math
from collections import Counter
from itertools import pairwise

from msgspec import Struct

from headwater_schemas.event import Event
from headwater_schemas.run import RunSummary

_MANY_TURNS, _MANY_CALLS, _MOST_OF_THE_TIME = 3, 5, 0.5


class RunProfile(Struct, kw_only=True):
    """None means that the run did not say."""

    agents: int
    # Turns on the critical path, and how many turns deep the nesting goes.
    depth: int
    nesting: int
    # Turns by an agent that had had one before, and those of them in the pattern A, B, A.
    re_entries: int
    back_and_forth: int
    unrequested_handoffs: int
    peak_concurrency: int
    # The agents' own time over the wall time.
    parallelism: float | None
    turn_p50_ms: float | None
    turn_p95_ms: float | None
    error_ratio: float | None
    output_input_ratio: float | None
    # The mean change of input tokens from one model call to the next.
    input_growth: float | None
    # The largest share that one agent has.
    token_concentration: float | None
    cost_concentration: float | None
    tool_calls_per_turn: float | None
    tool_failure_ratio: float | None
    # Each tool's calls and errors, the most used first.
    tools: dict[str, tuple[int, int]]
    # For each of `RunSummary.handoffs`: the receiver's input tokens over the sender's output tokens.
    context_ratios: list[float | None]
    notes: list[str]


def profile_run(run: RunSummary, events: list[Event]) -> RunProfile:
    agents, route = run.agents.values(), run.route
    times = sorted((turn.ended_at - turn.started_at) * 1000 - turn.nested_ms for turn in run.graph)
    inputs = [event.input_tokens for event in events if event.type == "llm_call" and event.input_tokens is not None]
    tools = _tools(run)
    return RunProfile(
        agents=len(agents),
        depth=len(run.critical_path),
        nesting=max((_level(run, index) for index in range(len(run.graph))), default=0),
        re_entries=len(route) - len(set(route)),
        back_and_forth=sum(a == c != b for a, b, c in zip(route, route[1:], route[2:], strict=False)),
        unrequested_handoffs=sum(handoff.count for handoff in run.handoffs if handoff.inferred),
        peak_concurrency=max((len(group.branches) for group in run.parallel), default=min(1, len(times))),
        parallelism=_ratio(sum(times) or None, run.wall_ms),
        turn_p50_ms=_percentile(times, 0.5),
        turn_p95_ms=_percentile(times, 0.95),
        error_ratio=_ratio(sum(figures.failed_turns for figures in agents), run.turns),
        output_input_ratio=_ratio(run.output_tokens, run.input_tokens),
        input_growth=_ratio(sum(after - before for before, after in pairwise(inputs)), max(0, len(inputs) - 1)),
        token_concentration=_largest_share([(each.input_tokens or 0) + (each.output_tokens or 0) for each in agents]),
        cost_concentration=_largest_share([each.cost_usd or 0.0 for each in agents]),
        tool_calls_per_turn=_ratio(run.tool_calls, run.turns),
        tool_failure_ratio=_ratio(run.tool_errors, run.tool_calls),
        tools=tools,
        context_ratios=[_context_ratio(run, handoff.sender, handoff.receiver) for handoff in run.handoffs],
        notes=_notes(run, tools),
    )


def _notes(run: RunSummary, tools: dict[str, tuple[int, int]]) -> list[str]:
    notes = []
    if run.outcome in ("error", "abandoned"):
        notes.append(f"The run did not succeed{f': {run.reason}' if run.reason else ''}.")
    for tool, (calls, errors) in tools.items():
        if errors:
            notes.append(f"{tool} failed in {errors} of {calls} calls.")
        elif calls >= _MANY_CALLS:
            notes.append(f"{tool} was called {calls} times.")
    for agent, figures in run.agents.items():
        if figures.turns >= _MANY_TURNS:
            notes.append(f"{agent} took {figures.turns} turns.")
        share = _ratio(figures.latency_ms, run.wall_ms)
        if len(run.agents) > 2 and share and _MOST_OF_THE_TIME <= share <= 1:
            notes.append(f"{agent} took {share:.0%} of the time.")
    inferred = {(handoff.sender, handoff.receiver) for handoff in run.handoffs if handoff.inferred}
    notes += [
        f"Work went back and forth between {one} and {other} with no handoff event."
        for one, other in sorted(inferred)
        if one < other and (other, one) in inferred
    ]
    if run.truncated:
        notes.append(f"The route and the graph show {len(run.graph):,} of {run.turns:,} turns.")
    return notes


def _tools(run: RunSummary) -> dict[str, tuple[int, int]]:
    calls: Counter[str] = Counter()
    errors: Counter[str] = Counter()
    for figures in run.agents.values():
        for tool, (called, failed) in figures.by_tool.items():
            calls[tool] += called
            errors[tool] += failed
    return {tool: (called, errors[tool]) for tool, called in calls.most_common()}


def _level(run: RunSummary, index: int) -> int:
    level, turn = 1, run.graph[index]
    while turn.parent is not None:
        level, turn = level + 1, run.graph[turn.parent]
    return level


def _context_ratio(run: RunSummary, sender: str, receiver: str) -> float | None:
    if sender not in run.agents or receiver not in run.agents:
        return None
    return _ratio(run.agents[receiver].input_tokens, run.agents[sender].output_tokens)


def _ratio(top: float | None, bottom: float | None) -> float | None:
    return round(top / bottom, 4) if top is not None and bottom else None


def _largest_share(amounts: list[float]) -> float | None:
    return _ratio(max(amounts, default=None), sum(amounts))


def _percentile(ordered: list[float], share: float) -> float | None:
    return round(ordered[math.ceil(share * len(ordered)) - 1], 1) if ordered else None
