"""Assembling runs from late, unordered events, and closing them."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import ClassVar, Final

from headwater_processors.processor import OUTLET_BATCH, Output, Placement, Reads
from headwater_processors.runs import approvals, ending, goals, runaways, sizes, waits
from headwater_processors.runs.archive import unpack
from headwater_processors.runs.blocks import ADDERS
from headwater_processors.runs.bounds import fit
from headwater_processors.runs.checkpointed import RunsState
from headwater_processors.runs.clocks import TOLERANCE_SECONDS, on_run_clock
from headwater_processors.runs.folding import fold
from headwater_processors.runs.judge import HISTORIC_SECONDS, Judge, is_historic
from headwater_processors.runs.state import NOT_OF_A_RUN, Draft, Run, begin_run
from headwater_processors.runs.summary import announce, complete, published, summarize
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.event import Event
from headwater_schemas.record import Notice
from headwater_schemas.rules import Rules, parse_rules
from headwater_schemas.rules.runs import RunRules

FORMAT: Final = 1
MAX_OPEN_RUNS: Final = 250_000
# Events of one run that wait for the lateness. Past this, the earlier half is applied at once.
MAX_PENDING: Final = 2000
# Closed runs whose findings are still open. Past this, a run's findings resolve as it closes.
MAX_LINGERING: Final = 100_000
# Events that keep coming after `run_end` hold the summary back no longer than this.
MAX_HOLD_SECONDS: Final = 60.0

# It passes whole events on, so what it does not read is the shorter list.
_UNREAD: Final = frozenset({
    "event_id", "extra", "response_id", "prompt_hash", "prompt_text", "response_text", "args_text", "result_text",
    "payload_text",
})  # fmt: skip
_STREAMING: Final = frozenset({"start", "tokens", "tool_start", "tool_end", "finish"})
_ROUTINE: Final = frozenset({"run_start", "llm_call", "step"})
_MAY_LOOP: Final = frozenset({"tool_call", "handoff"})
_UNHURRIED_SECONDS: Final = 5.0
# A run with more events than this may be running away.
_SMALL_RUN: Final = 50
_TS: Final = attrgetter("ts")
_ARRIVED: Final = attrgetter("arrived")


def _is_ending(run: Run) -> bool:
    """Its summary is about to come, so it needs no placeholder."""
    return any(event.type == "run_end" for event in reversed(run.pending))


def _next_to_judge(run: Run, rules: RunRules) -> float:
    """The arrival that the run must next wake for. Most events decide nothing, so a few may wait together."""
    pending = run.pending
    first = pending[0].arrived
    if run.causes:
        return first
    has_budget = rules.max_cost_usd is not None or rules.max_steps is not None
    is_watched = has_budget or run.goal or run.plan or run.deadline or run.approvals
    is_plain = not is_watched and run.summary.events + len(pending) <= _SMALL_RUN
    # Nobody can stop the loop of a run that is over.
    is_over = is_plain and _is_ending(run)
    for event in pending:
        kind = event.type
        is_routine = is_plain and (kind in _ROUTINE or (is_over and kind in _MAY_LOOP))
        may_wait = kind in _STREAMING or (is_routine and event.status != "error" and event.impact != "high")
        if not may_wait or event.arrived > first + _UNHURRIED_SECONDS:
            return min(event.arrived, first + _UNHURRIED_SECONDS)
    return pending[-1].arrived


def _is_in_order(events: list[Event]) -> bool:
    latest = -math.inf
    for event in events:
        if event.ts < latest:
            return False
        latest = event.ts
    return True


def _latest(events: list[Event]) -> float:
    latest = -math.inf
    for event in events:
        if event.ts > latest:
            latest = event.ts
    return latest


class RunsProcessor:
    """Events of the runs stage in; findings, `RunSummary`, `RunProgress`, `Notice` and `AlignmentRequest` out."""

    READS: ClassVar[Reads] = Reads(*(name for name in Event.__struct_fields__ if name not in _UNREAD))

    def __init__(self, placement: Placement) -> None:
        where = f"_in_partition_{placement.partition}" if placement.partition else ""
        self._runs_cap, self._blocks_cap = f"open_runs{where}", f"blocks_of_calls{where}"
        self._state = RunsState()
        self._outlet = placement.outlet
        self._left_by_outlet: list[Output] = []
        self.configure(parse_rules({}), None)

    def configure(self, rules: Rules, since: float | None) -> None:
        self._lateness = float(rules.lateness)
        self._judge = Judge(self._state.book, rules)

    def process(self, items: Sequence[Event]) -> None:
        runs, least, most = self._state.runs, -TOLERANCE_SECONDS, TOLERANCE_SECONDS
        for event in items:
            if event.run_id is None or event.type in NOT_OF_A_RUN:
                self._take_other(event)
                continue
            key = f"{event.project}\0{event.run_id}"
            run = runs.get(key) or self._open(key, event.run_id, event)
            if run is None:
                continue
            run.last_arrived = arrived = event.arrived
            if not least < arrived - event.ts - run.lag < most:
                event = on_run_clock(run, event)
            pending = run.pending
            if not pending:
                self._state.wakes.set(key, arrived + self._lateness)
            pending.append(event)
            if len(pending) > MAX_PENDING:
                self._make_room(run)

    def tick(self, now: float) -> None:
        state = self._state
        if state.wakes.any_due(now):
            for _, key in state.wakes.pop_due(now):
                self._wake(key, state.runs[key], now, now - self._lateness)
                if self._outlet and len(self._judge.outputs) >= OUTLET_BATCH:
                    self._left_by_outlet += self._outlet(self._judge.outputs)
                    self._judge.outputs = []
            if state.capped and len(state.runs) < 0.9 * MAX_OPEN_RUNS:
                while state.capped:
                    state.book.resolve_cap(state.capped.pop(), self._runs_cap, now)
        if state.lingering.any_due(now):
            for at, key in state.lingering.pop_due(now):
                self._judge.resolve_all(*state.owners.pop(key), at)
        if state.dropped_blocks.any_due(now):
            state.dropped_blocks.resolve_due(state.book, self._blocks_cap, now)

    def finish(self, now: float) -> None:
        state = self._state
        for key, run in list(state.runs.items()):
            self._judge.at = now
            if run.pending:
                self._release(run, len(run.pending))
            if run.end:
                self._close_ended(key, run, now)
            else:
                self._watch(key, run, now, now)
            if key in state.runs:
                self._judge.at = now
                ending.settle_without_end(run, None, self._judge)
                self._close(key, run, now)
            state.wakes.cancel(key)

    def drain(self) -> list[Output]:
        outputs = [
            published(each) if type(each) is Draft else each for each in self._left_by_outlet + self._judge.outputs
        ]
        self._left_by_outlet, self._judge.outputs = [], []
        if self._state.book.outbox:
            outputs += self._state.book.drain()
        return outputs

    def snapshot(self) -> bytes:
        return pack_state(FORMAT, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(FORMAT, snapshot, RunsState)

    def _take_other(self, event: Event) -> None:
        if event.type in ADDERS:
            self._add_to_block(event)
        elif event.type in ("change", "accept", "triage"):
            self._judge.outputs.append(Notice(project=event.project, arrived=event.arrived, event=event))
        elif event.type == "alignment" and event.run_id:
            self._take_alignment(f"{event.project}\0{event.run_id}", event)

    def _add_to_block(self, event: Event) -> None:
        state, judge = self._state, self._judge
        if block := state.blocks.add(event, judge.thresholds(event.project, event.agent).block_calls):
            block.historic = block.arrived - block.ended_at > HISTORIC_SECONDS
            judge.outputs.append(block)
        state.blocks.make_room(state.dropped_blocks, state.book, self._blocks_cap, event.arrived)

    def _take_alignment(self, key: str, event: Event) -> None:
        """The model's answer is no sign of life, and revises no summary."""
        state, self._judge.at = self._state, event.arrived
        if run := state.runs.get(key):
            goals.on_answer(run, event, self._judge)
        elif packed := state.archive.take(key):
            run = unpack(packed)
            goals.on_answer(run, event, self._judge)
            self._linger(key, run, event.arrived)
            state.archive.put(key, run, event.arrived)

    def _open(self, key: str, run_id: str, event: Event) -> Run | None:
        """Begin a run, or take a closed one up again. None if the event is to be left out."""
        state = self._state
        if len(state.runs) >= MAX_OPEN_RUNS:
            if event.project not in state.capped and len(state.capped) < 1000:
                state.capped.append(event.project)
                state.book.report_cap(event.project, self._runs_cap, MAX_OPEN_RUNS, event.arrived)
            return None
        if packed := state.archive.take(key):
            run, earlier = unpack(packed), summarize(unpack(packed))
            fit(earlier, len(packed))
            run.summary.revision += 1
            run.summary.supersedes = earlier
        elif (ended := state.archive.ended_at(key)) and (event.type != "run_start" or event.ts <= ended):
            return None
        else:
            run = begin_run(run_id, event)
        state.runs[key] = run
        return run

    def _release(self, run: Run, ripe: int) -> None:
        """Apply the first `ripe` pending events, and with them every other that is earlier than one of those."""
        events = run.pending
        if ripe == len(events):
            run.pending = []
        else:
            events, rest, run.pending = events[:ripe], events[ripe:], []
            newest = _latest(events)
            for event in rest:
                (events if event.ts < newest else run.pending).append(event)
        if not _is_in_order(events):
            events.sort(key=_TS)
        fold(run, events, self._judge)

    def _make_room(self, run: Run) -> None:
        events = sorted(run.pending, key=_TS)
        run.pending = sorted(events[MAX_PENDING // 2 :], key=_ARRIVED)
        self._judge.at = run.last_arrived
        fold(run, events[: MAX_PENDING // 2], self._judge)

    def _wake(self, key: str, run: Run, now: float, horizon: float) -> None:
        """Do what is due for a run. Nothing that arrived by `horizon` can still be overtaken."""
        judge, lateness, pending = self._judge, self._lateness, run.pending
        # A timer set to `arrived + lateness` must find that event ripe, however the floats round.
        horizon += 1e-6
        is_all_ripe = not pending or pending[-1].arrived <= horizon
        if ripe := len(pending) if is_all_ripe else bisect_right(pending, horizon, key=_ARRIVED):
            judge.at = min(now, pending[ripe - 1].arrived + lateness)
            self._release(run, ripe)
        end = run.end
        if end is None:
            self._watch(key, run, now, horizon)
        elif run.last_arrived <= horizon or (not run.end_judged and end.arrived + MAX_HOLD_SECONDS <= horizon):
            self._close_ended(key, run, min(now, run.last_arrived + lateness))
        else:
            self._state.wakes.set(key, (run.pending[0].arrived if run.pending else run.last_arrived) + lateness)

    def _watch(self, key: str, run: Run, now: float, horizon: float) -> None:
        """Fire the timers of a run that has not ended, and set its next."""
        state, judge = self._state, self._judge
        judge.at = now
        due = waits.check_by_timer(run, horizon, judge) if run.watch_ts < math.inf else math.inf
        rules = judge.rules(run)
        if run.pending:
            due = min(due, _next_to_judge(run, rules))
        else:
            quiet = rules.max_pause if approvals.is_paused(run) else rules.run_abandoned
            if run.last_arrived + quiet <= horizon:
                judge.at = run.last_arrived + quiet
                ending.settle_without_end(run, quiet, judge)
                self._close(key, run, judge.at)
                return
            due = min(due, run.last_arrived + quiet)
        if not run.announced and run.summary.revision == 1 and run.summary.events and not _is_ending(run):
            run.announced = True
            judge.outputs.append(announce(run, now))
        if run.summary.revision == 1 and sizes.has_grown(run):
            progress = runaways.progress_of(run.summary, now)
            progress.historic = is_historic(run)
            judge.outputs.append(progress)
        if key in state.owners:
            del state.owners[key]
            state.lingering.cancel(key)
        state.wakes.set(key, due + self._lateness)

    def _close_ended(self, key: str, run: Run, at: float) -> None:
        self._judge.at = at
        if run.pending:
            self._release(run, len(run.pending))
        if run.end is None:
            self._state.wakes.set(key, at)
            return
        ending.judge_end(run, run.end, self._judge)
        run.summary.outcome = run.end.outcome
        self._close(key, run, at)

    def _close(self, key: str, run: Run, at: float) -> None:
        state, summary = self._state, run.summary
        del state.runs[key]
        summary.arrived = at
        summary.historic = run.last_arrived - summary.ended_at > HISTORIC_SECONDS
        if summary.revision == 1:
            summary.filed_at = run.end.ts if run.end else summary.ended_at
        superseded, summary.supersedes = summary.supersedes, None
        if run.causes:
            self._linger(key, run, at)
        size = state.archive.put(key, run, at)
        fit(complete(run), size)
        summary.supersedes = superseded
        self._judge.outputs.append(summary)

    def _linger(self, key: str, run: Run, at: float) -> None:
        """Have the run's findings resolve some time after its end."""
        state, summary = self._state, run.summary
        if not any((run.causes or {}).values()):
            return
        if len(state.owners) >= MAX_LINGERING:
            self._judge.resolve_all(summary.project, summary.run_id, at)
            return
        wait = self._judge.rules(run).resolve_after
        due = (run.end.arrived if run.end else at) + wait
        state.owners[key] = summary.project, summary.run_id
        state.lingering.set(key, due if due >= at else at + wait)
