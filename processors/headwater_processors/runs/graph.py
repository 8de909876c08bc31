"""The graph of a run's turns: what ran inside what, what followed what, and what ran side by side."""

import math
from collections.abc import Container
from operator import attrgetter
from typing import Final

from headwater_schemas.run import Branch, ParallelGroup, RunSummary, Turn

_BY_TIME: Final = attrgetter("started_at", "ended_at")
# Rounded durations and the clocks of two hosts make consecutive turns overlap a little.
_LEAST_SLACK: Final = 0.002
_SLACK_SHARE: Final = 0.02
_MOST_SLACK: Final = 0.1
# How many of the turns that ended just before a turn it can be said to follow.
_MAX_JOINED: Final = 32
_MAX_HOPS: Final = 8


def as_ms(seconds: float) -> float:
    """To the microsecond. `round` with digits goes through text, at ten times the cost."""
    return math.floor(seconds * 1e6 + 0.5) / 1000


def draw(summary: RunSummary, parents: dict[str, str | None] | None, handed: Container[str]) -> None:
    """Link `summary.graph`, and derive the rest. `handed` holds `sender\\0receiver` for each handoff that was sent."""
    turns = summary.graph
    _sort_by_time(turns)
    if parents is None and _is_relay(turns):
        _draw_relay(summary)
        return
    families: dict[int | None, list[int]] = (
        {None: list(range(len(turns)))} if parents is None else _nest(turns, parents)
    )
    for parent, members in families.items():
        _link(summary, members, handed)
        if parent is not None:
            turns[parent].nested_ms = covered_ms(
                turns[parent].started_at, turns[parent].ended_at, [turns[i] for i in members]
            )
    summary.route = [turn.agent for turn in turns]
    summary.critical_path = _critical_path(turns, families)
    path_ms = 0.0
    for index in summary.critical_path:
        turn = turns[index]
        path_ms += (turn.ended_at - turn.started_at) * 1000.0 - turn.nested_ms
    summary.critical_path_ms = as_ms(path_ms / 1000)
    if summary.parallel:
        _add_up_groups(summary)


def _sort_by_time(turns: list[Turn]) -> None:
    """They come in order of their ends, which is often that of their starts."""
    started = -math.inf
    for turn in turns:
        if turn.started_at <= started:
            turns.sort(key=_BY_TIME)
            return
        started = turn.started_at


def _add_up_groups(summary: RunSummary) -> None:
    slowest = waited = busy = capacity = 0.0
    for group in summary.parallel:
        capacity += group.wall_ms * len(group.branches)
        for branch in group.branches:
            busy += branch.duration_ms
            waited += branch.wait_ms
            if branch.duration_ms > slowest:
                slowest = branch.duration_ms
    summary.slowest_branch_ms, summary.join_wait_ms = slowest, waited
    summary.parallel_efficiency = min(1.0, busy / capacity)


def _is_relay(turns: list[Turn]) -> bool:
    reached = 0.0
    for turn in turns:
        if turn.started_at < reached:
            return False
        reached = turn.ended_at
    return True


def _draw_relay(summary: RunSummary) -> None:
    """The commonest shape, one turn after another, at a fraction of the cost."""
    seconds = 0.0
    for index, turn in enumerate(summary.graph):
        turn.after = (index - 1,) if index else ()
        seconds += turn.ended_at - turn.started_at
        summary.route.append(turn.agent)
        summary.critical_path.append(index)
    summary.critical_path_ms = as_ms(seconds)


def _nest(turns: list[Turn], parents: dict[str, str | None]) -> dict[int | None, list[int]]:
    """Group turns by the turn that they ran inside, directly or through a tool call."""
    by_span = {turn.span_id: index for index, turn in enumerate(turns) if turn.span_id}
    families: dict[int | None, list[int]] = {None: []}
    for index, turn in enumerate(turns):
        span = turn.parent_id
        for _ in range(_MAX_HOPS):
            if span is None or span in by_span:
                break
            span = parents.get(span)
        parent = by_span.get(span) if span else None
        if parent is not None and not _is_within(turns, parent, index):
            # Some producers name as parent the turn that came before.
            if turns[parent].ended_at <= _start(turn) and parent < index:
                turn.after, turn.parent = (parent,), turns[parent].parent
            else:
                turn.parent = parent
        families.setdefault(turn.parent, []).append(index)
    return families


def _is_within(turns: list[Turn], index: int | None, ancestor: int) -> bool:
    """Parent ids can form a cycle, which must not enter the graph."""
    while index is not None and index != ancestor:
        index = turns[index].parent
    return index is not None


def _start(turn: Turn) -> float:
    slack = _LEAST_SLACK + _SLACK_SHARE * (turn.ended_at - turn.started_at)
    return turn.started_at + (slack if slack < _MOST_SLACK else _MOST_SLACK)


def _link(summary: RunSummary, members: list[int], handed: Container[str]) -> None:
    """Cut sibling turns into waves that overlap in time. A wave of several turns is a parallel group."""
    turns = summary.graph
    before: tuple[int, ...] = ()
    wave: list[int] = []
    wave_end = 0.0
    for index in members:
        turn = turns[index]
        if wave and (turn.started_at >= wave_end or _start(turn) >= wave_end):
            before = (wave[0],) if len(wave) == 1 else _add_group(summary, wave, index, handed)
            wave = []
        turn.after = turn.after or before
        wave.append(index)
        if turn.ended_at > wave_end:
            wave_end = turn.ended_at
    if len(wave) > 1:
        _add_group(summary, wave, None, handed)


def _add_group(summary: RunSummary, wave: list[int], join: int | None, handed: Container[str]) -> tuple[int, ...]:
    """Chain a wave's turns into branches. Returns the last turn of each."""
    turns = summary.graph
    chains, ended = [wave[:1]], turns[wave[0]].ended_at
    for index in wave[1:]:
        turn = turns[index]
        if turn.ended_at > ended:
            ended = turn.ended_at
        start = _start(turn)
        free = [chain for chain in chains if turns[chain[-1]].ended_at <= start]
        if not free:
            chains.append([index])
            continue
        named = [c for c in free if c[-1] in turn.after or f"{turns[c[-1]].agent}\0{turn.agent}" in handed]
        chain = max(named or free, key=lambda each: turns[each[-1]].ended_at)
        turn.after = (chain[-1],)
        chain.append(index)
    wall_ms = as_ms(ended - turns[wave[0]].started_at)
    if len(chains) > 1 and wall_ms > 0:
        branches, busy_ms = [], 0.0
        for chain in chains:
            last = turns[chain[-1]].ended_at
            duration_ms = as_ms(last - turns[chain[0]].started_at)
            branches.append(Branch(chain, duration_ms, as_ms(ended - last)))
            busy_ms += duration_ms
        efficiency = min(1.0, busy_ms / (wall_ms * len(branches)))
        summary.parallel.append(ParallelGroup(branches, wall_ms, efficiency, join))
    if len(chains) > _MAX_JOINED:
        chains = sorted(chains, key=lambda chain: turns[chain[-1]].ended_at)[-_MAX_JOINED:]
    return tuple([chain[-1] for chain in chains])


def covered_ms(began: float, ended: float, children: list[Turn]) -> float:
    """For how much of that time at least one of the children was running."""
    covered, reached = 0.0, began
    for child in sorted(children, key=_BY_TIME):
        end = min(child.ended_at, ended)
        if end > reached:
            covered += max(0.0, end - max(child.started_at, reached))
            reached = end
    return as_ms(covered)


def _critical_path(turns: list[Turn], families: dict[int | None, list[int]]) -> list[int]:
    """Back from the turn that ended last, always to the predecessor that held it up; each before its children."""
    stack = _last_chain(turns, families[None])
    if len(families) == 1:
        return stack[::-1]
    path: list[int] = []
    while stack:
        index = stack.pop()
        path.append(index)
        if index in families:
            stack += _last_chain(turns, families[index])
    return path


def _last_chain(turns: list[Turn], members: list[int]) -> list[int]:
    """Last turn first."""
    chain: list[int] = []
    choices: list[int] | tuple[int, ...] = members
    while choices:
        index, latest = -1, -math.inf
        for each in choices:
            if (ended := turns[each].ended_at) > latest or (ended == latest and each > index):
                index, latest = each, ended
        chain.append(index)
        choices = turns[index].after
    return chain
