"""Stalls. They are judged where a run's agents are seen together, since one agent's work excuses another's wait."""

from collections.abc import Sequence
from statistics import median
from typing import ClassVar, Final

from headwater_processors.live.checkpointed import StallState
from headwater_processors.live.keys import join_key, split_key, subject
from headwater_processors.live.signs_of_life import (
    follow,
    is_waiting,
    limit_of,
    note_approval,
    note_output,
    silent_since,
)
from headwater_processors.live.silence import Run, WatchedStream
from headwater_processors.live.stream import LINGER, MAX_STREAMS, STREAM_FIELDS, STREAM_TYPES
from headwater_processors.live.transitions import apply, is_open
from headwater_processors.processor import Output, Placement, Reads
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.durations import format_duration
from headwater_schemas.event import Event
from headwater_schemas.finding import finding_key
from headwater_schemas.rules import Rules, parse_rules
from headwater_schemas.rules.live import LiveRules
from headwater_schemas.times import iso

FORMAT: Final = 1
MAX_USUAL_RATES: Final = 10_000
RATES_AN_AGENT: Final = 15
APPROVAL_EXPIRY: Final = 86_400.0

_FOLLOWED: Final = STREAM_TYPES | {"run_end", "approval"}
_WORK: Final = frozenset({"llm_call", "tool_call", "step", "handoff", "action"})


def _run_name(run_id: str | None, agent: str) -> str:
    return run_id or f"\0{agent}"


class StallProcessor:
    """Opens `stall` at the deadline of a stream that has gone silent. Its timers count from arrival."""

    READS: ClassVar[Reads] = Reads("run_id", "status", "decision", "id", *STREAM_FIELDS)

    def __init__(self, placement: Placement) -> None:
        self._state = StallState()
        self._rules_for = parse_rules({}).live.resolve

    def configure(self, rules: Rules, since: float | None) -> None:
        self._rules_for = rules.live.resolve
        for project, runs in self._state.runs.items():
            for run in runs.values():
                for agent, stream in run.streams.items():
                    self._state.timers.set(stream.key, _next_due(run, agent, stream, self._rules_for(project, agent)))

    def process(self, items: Sequence[Event]) -> None:
        projects = self._state.runs
        for event in items:
            if event.type in _FOLLOWED:
                self._follow(event)
            elif projects and event.type in _WORK and event.run_id and (runs := projects.get(event.project)):
                run = runs.get(event.run_id)
                if run is not None:
                    self._note_output(run, event)

    def tick(self, now: float) -> None:
        timers = self._state.timers
        if timers.any_due(now):
            for at, key in timers.pop_due(now):
                self._fire(at, *split_key(key))
            while self._state.capped and len(timers.due_at) < 0.9 * MAX_STREAMS:
                self._state.book.resolve_cap(self._state.capped.pop(), "streams_for_stalls", now)

    def finish(self, now: float) -> None:
        """No stall waits for late events."""

    def drain(self) -> list[Output]:
        book = self._state.book
        return [*book.drain()] if book.outbox else []

    def snapshot(self) -> bytes:
        return pack_state(FORMAT, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(FORMAT, snapshot, StallState)

    def _follow(self, event: Event) -> None:
        name = _run_name(event.run_id, event.agent)
        runs = self._state.runs.get(event.project)
        run = runs.get(name) if runs else None
        if event.type == "run_end":
            self._end_run(run, event)
        elif event.type == "approval":
            if event.decision is not None and (run or self._has_room(event)):
                run = run or self._state.runs.setdefault(event.project, {}).setdefault(name, Run())
                note_approval(run, event)
                expiry = APPROVAL_EXPIRY if run.pending else LINGER
                self._state.timers.set(join_key(event.project, name, "", ""), event.arrived + expiry)
                self._review_run(run, event)
        elif run and event.agent in run.streams:
            self._advance(run, event.agent, event)
        elif event.type != "error" and self._has_room(event):
            run = run or self._state.runs.setdefault(event.project, {}).setdefault(name, Run())
            run.streams[event.agent] = self._new_stream(name, event)
            self._advance(run, event.agent, event)

    def _has_room(self, event: Event) -> bool:
        state = self._state
        if len(state.timers.due_at) < MAX_STREAMS:
            return True
        if event.project not in state.capped and len(state.capped) < 100:
            state.capped.append(event.project)
            state.book.report_cap(event.project, "streams_for_stalls", MAX_STREAMS, event.arrived)
        return False

    def _new_stream(self, name: str, event: Event) -> WatchedStream:
        key = join_key(event.project, name, event.agent, event.run_id or "")
        stream = WatchedStream(key=key, first_ts=event.ts, first_at=event.arrived)
        if rates := self._state.rates.get(join_key(event.project, event.agent)):
            stream.agent_rate = median(rates) if len(rates) >= 3 else None
            stream.own_rate = min(rates)
        if event.run_id and (ended := self._state.ended.get(event.project, event.run_id)):
            apply(stream, Event(ts=ended, agent=event.agent, type="run_end", arrived=event.arrived))
        return stream

    def _end_run(self, run: Run | None, event: Event) -> None:
        if event.run_id:
            self._state.ended.add(event.project, event.run_id, event.ts, event.arrived)
        if run is None:
            return
        if event.run_id and not (run.stalls or run.pending or run.decisions) and _is_over(run, event.ts):
            # The run's end is remembered, and is all that a late event needs.
            for stream in run.streams.values():
                self._state.timers.cancel(stream.key)
            self._state.timers.cancel(join_key(event.project, event.run_id, "", ""))
            self._forget(event.project, event.run_id)
        else:
            for agent in run.streams:
                self._advance(run, agent, event)

    def _advance(self, run: Run, agent: str, event: Event) -> None:
        stream, rules = run.streams[agent], self._rules_for(event.project, agent)
        alive = follow(stream, event, rules)
        if stream.state == "complete" and stream.stretch_rates:
            self._remember_rate(join_key(event.project, agent), median(stream.stretch_rates))
            stream.stretch_rates = []
        self._review(run, agent, stream, rules, event.arrived)
        if alive:
            self._note_output(run, event)

    def _remember_rate(self, key: str, rate: float) -> None:
        rates = self._state.rates
        rates[key] = [*rates.pop(key, [])[1 - RATES_AN_AGENT :], rate]
        if len(rates) > MAX_USUAL_RATES:
            del rates[next(iter(rates))]

    def _note_output(self, run: Run, event: Event) -> None:
        note_output(run, event.agent, event.arrived)
        if run.stalls:
            self._review_run(run, event)

    def _review_run(self, run: Run, event: Event) -> None:
        for agent, stream in run.streams.items():
            self._review(run, agent, stream, self._rules_for(event.project, agent), event.arrived)

    def _review(self, run: Run, agent: str, stream: WatchedStream, rules: LiveRules, at: float) -> None:
        """Notice that a stall is over, and set the stream's timer."""
        stalled = stream.stalled_since is not None and stream.recovered_at is None
        if stalled and silent_since(run, agent, stream) != stream.stalled_since:
            stream.recovered_at = at
        self._state.timers.set(stream.key, _next_due(run, agent, stream, rules))

    def _fire(self, at: float, project: str, name: str, agent: str, run_id: str) -> None:
        runs = self._state.runs[project]
        run = runs[name]
        if agent:
            self._judge(at, project, run, agent, run_id or None)
        else:
            run.pending, run.decisions = [], []
        if not (run.streams or run.pending or run.decisions):
            self._forget(project, name)

    def _forget(self, project: str, name: str) -> None:
        runs = self._state.runs[project]
        del runs[name]
        if not runs:
            del self._state.runs[project]

    def _judge(self, at: float, project: str, run: Run, agent: str, run_id: str | None) -> None:
        stream, rules = run.streams[agent], self._rules_for(project, agent)
        if at < _next_due(run, agent, stream, rules):
            pass
        elif stream.recovered_at is not None:
            self._resolve(at, project, run, agent, run_id, None)
        elif (since := silent_since(run, agent, stream)) is not None and not stream.escalated:
            stream.escalated = stream.stalled_since is not None
            run.stalls += not stream.escalated
            stream.stalled_since = since
            self._report(at, project, agent, run_id, stream, since)
        else:
            why = f"The stream never finished, and was forgotten after {format_duration(at - stream.seen_at)}."
            self._resolve(at, project, run, agent, run_id, why)
            del run.streams[agent]
            return
        self._review(run, agent, stream, rules, at)

    def _resolve(self, at: float, project: str, run: Run, agent: str, run_id: str | None, why: str | None) -> None:
        stream = run.streams[agent]
        run.stalls -= stream.stalled_since is not None
        stream.stalled_since, stream.escalated, stream.recovered_at = None, False, None
        stream.grace_until = at
        self._state.book.resolve(project, finding_key(agent, "stall", run_id), at, why)

    def _report(
        self, at: float, project: str, agent: str, run_id: str | None, stream: WatchedStream, since: float
    ) -> None:
        limit, usual = limit_of(stream, self._rules_for(project, agent)), stream.usual_rate
        rate = stream.trickle_rate if stream.trickled else 0.0
        output = f"only {rate:.2g} tokens a second, against a usual {usual:.0f}," if rate and usual else "nothing"
        doing = f"waiting for {stream.tool}" if stream.tool and is_waiting(stream) else stream.state
        self._state.book.report(
            project,
            finding_key(agent, "stall", run_id),
            code="stall",
            severity="alert" if stream.escalated else "warn",
            at=at,
            agent=agent,
            run_id=run_id,
            detail=f"{subject(agent, run_id)} has produced {output} for {format_duration(at - since)} "
            f"while {doing}. The limit is {format_duration(limit)}.",
            data={
                "state": stream.state,
                "tool": stream.tool,
                "since": iso(since),
                "silent_s": round(at - since, 3),
                "limit_s": float(limit),
                "rate": round(rate, 3),
                "usual_rate": usual and round(usual, 3),
            },
            impact=0.5,
            historic=stream.historic,
        )


def _is_over(run: Run, ended: float) -> bool:
    return all(stream.state == "complete" and stream.seen_ts <= ended for stream in run.streams.values())


def _next_due(run: Run, agent: str, stream: WatchedStream, rules: LiveRules) -> float:
    """When the stream's stall resolves, opens or escalates, or else when the stream is forgotten."""
    if stream.recovered_at is not None:
        return stream.recovered_at + rules.quiet
    since = silent_since(run, agent, stream)
    if since is None:
        return stream.seen_at + (APPROVAL_EXPIRY if is_open(stream) else LINGER)
    if stream.stalled_since is None:
        return max(since + limit_of(stream, rules), stream.grace_until)
    if not stream.escalated:
        return since + 2 * limit_of(stream, rules)
    return max(stream.seen_at, since + 2 * limit_of(stream, rules)) + rules.expire_after
