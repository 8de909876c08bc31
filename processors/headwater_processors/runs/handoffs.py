"""Handoffs: their figures, `handoff_unanswered` and `handoff_loop`."""

from typing import Final

from headwater_processors.runs.judge import Judge
from headwater_processors.runs.state import Lap, Loops, Refrain, Run, Wait, digest, remember
from headwater_schemas.durations import format_duration
from headwater_schemas.event import Event
from headwater_schemas.run import HandoffFigures

MAX_PAIRS: Final = 1000
# Unanswered handoffs to one agent whose wait is timed.
MAX_WAITS: Final = 100
MAX_PAYLOADS: Final = 1000
MAX_LAPS: Final = 200
# As large as `{}`, `[]` or `""`.
EMPTY_BYTES: Final = 2
ONE_SIDED: Final = "one-sided"


def on_handoff(run: Run, event: Event, judge: Judge) -> None:
    sender, receiver = event.agent, event.to_agent
    if receiver is None:
        return
    if event.payload_hash or run.loops:
        _follow_payload(run, event, receiver, judge)
    pair, handoffs = f"{sender}\0{receiver}", run.handoffs
    if (figures := handoffs.get(pair)) is not None:
        figures.count += 1
    elif len(handoffs) < MAX_PAIRS:
        figures = handoffs[pair] = HandoffFigures(sender=sender, receiver=receiver)
    else:
        return
    if (payload_tokens := event.payload_tokens) is not None:
        figures.payload_tokens = (figures.payload_tokens or 0) + payload_tokens
    # A handoff that spans the receiver's work, or that came late, has had its answer.
    ts, worked = event.ts, run.summary.agents.get(receiver)
    if worked is not None and worked.ended_at > ts - (event.duration_ms or 0.0) / 1000.0:
        return
    waits = run.awaited.setdefault(receiver, [])
    if len(waits) < MAX_WAITS:
        limit = float(judge.thresholds(event.project, receiver).handoff_unanswered)
        due = ts + limit
        waits.append(Wait("handoff_unanswered", receiver, ts, due, event.arrived + limit, sender))
        if due < run.watch_ts:
            run.watch_ts = due


def on_answer(run: Run, event: Event, began: float, judge: Judge) -> None:
    """For an event of an agent that is awaited."""
    if event.ts < run.awaited[event.agent][0].since_ts:
        return
    for wait in run.awaited.pop(event.agent):
        figures = run.handoffs[f"{wait.name}\0{event.agent}"]
        waited = (began - wait.since_ts) * 1000.0
        figures.wait_ms = (figures.wait_ms or 0.0) + (waited if waited > 0.0 else 0.0)
        if wait.overdue:
            judge.clear(run, "handoff_unanswered", event.agent, "The receiver answered.")


def report_unanswered(run: Run, wait: Wait, judge: Judge) -> None:
    limit = round(wait.due_ts - wait.since_ts)
    detail = f"{wait.name} handed off to {wait.agent}, which showed no event for {format_duration(limit)}."
    data = {"sender": wait.name, "receiver": wait.agent, "limit_s": limit}
    judge.report(run, "handoff_unanswered", wait.agent, wait.agent, detail, data)


def _follow_payload(run: Run, event: Event, receiver: str, judge: Judge) -> None:
    """A loop is a cycle of agents in which every edge has carried one payload several times.

    Counting edges, not matching a sequence, sees a loop through the handoffs of other branches.
    """
    loops = run.loops = run.loops or Loops()
    is_given = event.payload_hash and (event.payload_bytes is None or event.payload_bytes > EMPTY_BYTES)
    key = digest(f"{event.agent}\0{receiver}\0{event.payload_hash}") if is_given else None
    _follow_refrain(run, loops, event, receiver, key, judge)
    is_news = key not in loops.seen
    if key is not None:
        remember(loops.seen, key, True, MAX_PAYLOADS)
    if key is None or is_news:
        _note_progress(run, loops, event.agent, receiver, judge)
        return
    lap = loops.laps.get(key) or Lap(event.agent, receiver, 1)
    lap.count += 1
    remember(loops.laps, key, lap, MAX_LAPS)
    limit = judge.rules(run, event.agent).handoff_loop
    if lap.count >= limit and (cycle := _cycle(lap, [each for each in loops.laps.values() if each.count >= limit])):
        rounds = min(each.count for each in cycle)
        # Named from its least member, so that the same loop in many runs is grouped under one agent.
        members = [each.sender for each in cycle]
        first = members.index(min(members))
        members = members[first:] + members[:first]
        loops.members = sorted({*loops.members, *members})
        detail = f"{' → '.join([*members, members[0]])} went round {rounds} times with the same payloads."
        data = {"cycle": members, "count": rounds, "limit": limit}
        judge.report(run, "handoff_loop", "", members[0], detail, data, rounds)


def _follow_refrain(run: Run, loops: Loops, event: Event, receiver: str, key: int | None, judge: Judge) -> None:
    """One side says "Continue" round after round, and the other only finds new words."""
    refrains, sender = loops.refrains, event.agent
    if receiver in refrains:
        refrains[receiver].answered = True
    refrain = refrains.get(sender)
    if key is None or refrain is None or refrain.payload != key:
        if refrain and refrain.count >= judge.rules(run, sender).one_sided_loop:
            judge.clear(run, "handoff_loop", ONE_SIDED, "A new payload was handed over.")
        if key is None:
            refrains.pop(sender, None)
        else:
            remember(refrains, sender, Refrain(key), MAX_LAPS)
    elif refrain.answered:
        refrain.count, refrain.answered = refrain.count + 1, False
        limit = judge.rules(run, sender).one_sided_loop
        if refrain.count >= limit and not loops.members:
            detail = f"{sender} has said the same to {receiver} {refrain.count} rounds in a row, "
            detail += "and no tool has given anything new."
            data = {"cycle": sorted((sender, receiver)), "count": refrain.count, "limit": limit, "repeater": sender}
            judge.report(run, "handoff_loop", ONE_SIDED, min(sender, receiver), detail, data, refrain.count)


def _note_progress(run: Run, loops: Loops, sender: str, receiver: str, judge: Judge) -> None:
    """An agent that is told something new may say again what it has said before."""
    if loops.laps:
        loops.laps = {
            key: lap
            for key, lap in loops.laps.items()
            if lap.sender != receiver and (lap.sender, lap.receiver) != (sender, receiver)
        }
    if receiver in loops.members:
        loops.members = []
        judge.clear(run, "handoff_loop", "", "A new payload was handed over.")


def _cycle(last: Lap, laps: list[Lap]) -> list[Lap] | None:
    """The shortest way from the receiver of `last` back to its sender, with `last` itself."""
    ways = {last.receiver: [last]}
    reached = [last.receiver]
    for agent in reached:
        if agent == last.sender:
            return ways[agent]
        for lap in laps:
            if lap.sender == agent and lap.receiver not in ways:
                ways[lap.receiver] = [*ways[agent], lap]
                reached.append(lap.receiver)
    return None
