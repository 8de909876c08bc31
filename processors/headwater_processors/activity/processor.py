"""Follow each run just far enough to count it once, and to know who has stopped sending."""

import math
from collections.abc import Sequence
from typing import ClassVar, Final

from xxhash import xxh3_64_intdigest

from headwater_processors.activity.calls import confirm_failures, take_call, take_end, take_turn
from headwater_processors.activity.state import Ran, Run, Source, State
from headwater_processors.activity.windows import Windows
from headwater_processors.processor import Output, Placement, Reads
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.activity import Pulse
from headwater_schemas.event import LABELS, NO_AGENT, NOT_OF_AN_AGENT, Event
from headwater_schemas.flags import FLAG_FIELDS
from headwater_schemas.rules import Rules

FORMAT: Final = 1
# Past these, those that have been idle for longest are forgotten.
MAX_RUNS: Final = 100_000
MAX_SOURCES: Final = 10_000
# Between this many ended runs and twice as many are known to a late score.
REMEMBERED_RUNS: Final = 100_000
# An event that arrives this long after it happened is backfill.
BACKFILL_SECONDS: Final = 900.0
# Runs that begin this close together are one beat of their source.
BEAT_SECONDS: Final = 5.0
# A source that has been quiet for this long says which of its runs were left open.
QUIET_SECONDS: Final = 20.0
_FORGET_OPEN: Final = 3600.0
_FORGET_ENDED: Final = 30.0
_MAX_CUT_OFF: Final = 8
_LABEL_BITS: Final = 20
_CALLS: Final = frozenset({"llm_call", "tool_call"})
_WORK: Final = frozenset({"llm_call", "tool_call", "step", "handoff", "run_start", "run_end"})
_IGNORED: Final = NOT_OF_AN_AGENT | {"change"}


class ActivityProcessor:
    """Events in, `Activity` out."""

    READS: ClassVar[Reads] = Reads(
        *LABELS, *FLAG_FIELDS, "run_id", "duration_ms", "error_class", "detail", "provider", "model", "tool",
        "input_tokens", "output_tokens", "cached_tokens", "cost_usd", "cache_hit", "attempt", "name", "score",
    )  # fmt: skip

    def __init__(self, placement: Placement) -> None:
        self._state = State()
        self._windows = Windows(self._state)

    def configure(self, rules: Rules, since: float | None) -> None:
        """No rule bears on counting."""

    def process(self, items: Sequence[Event]) -> None:
        state, windows = self._state, self._windows
        moved_to = 0.0
        for event in items:
            kind, at, run_id = event.type, event.arrived, event.run_id
            if at != moved_to or windows.is_full():
                windows.move_to(at)
                moved_to = at
            if kind in _IGNORED:
                if kind == "score":
                    self._take_score(event)
                continue
            key = f"{event.project}\0{run_id}" if run_id is not None else ""
            run = state.runs.get(key) if key else None
            if run is None:
                if kind in _WORK and (key or kind in _CALLS):
                    self._take_first(key, kind, event)
                continue
            self._hear(run, at)
            if kind in _WORK:
                self._take_work(key, run, kind, event)

    def tick(self, now: float) -> None:
        state, windows = self._state, self._windows
        if state.retries.any_due(now):
            for at, key in state.retries.pop_due(now):
                if run := state.runs.get(key):
                    windows.move_to(at)
                    if (due := confirm_failures(run, at, at, windows)) < math.inf:
                        state.retries.set(key, due)
        if state.quiet.any_due(now):
            for at, key in state.quiet.pop_due(now):
                self._look_for_cut_off(key, at)
        if 0.0 < state.close_at <= now:
            windows.send(state.close_at)
        if now >= state.sweep_at:
            self._sweep(now)

    def finish(self, now: float) -> None:
        self._windows.send(now)

    def drain(self) -> list[Output]:
        outputs, self._windows.outputs = self._windows.outputs, []
        return outputs

    def snapshot(self) -> bytes:
        return pack_state(FORMAT, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(FORMAT, snapshot, State)
        self._windows = Windows(self._state)

    def _take_first(self, key: str, kind: str, event: Event) -> None:
        state, at = self._state, event.arrived
        run = Run(event.project, event.run_id or "", event.agent, "", at, at - event.ts > BACKFILL_SECONDS)
        _label(run, event)
        # A call outside runs shows that its service is alive, but an agent's name alone is no promise of more.
        if not run.historic and (key or run.service):
            self._begin(run, min(event.ts, at))
        if key:
            if len(state.runs) >= MAX_RUNS:
                self._forget(next(iter(state.runs)))
            state.runs[key] = run
            self._take_work(key, run, kind, event)
        else:
            self._take_lone_call(run, event)

    def _take_lone_call(self, run: Run, event: Event) -> None:
        """Only its `attempt` could tie it to another, so an agent's failed calls wait together for one that works."""
        state, windows = self._state, self._windows
        key = f"{event.project}\0\0{event.agent}\0{event.model}\0{event.tool}"
        if waiting := state.runs.pop(key, None):
            state.retries.cancel(key)
            if (event.attempt or 1) <= 1:
                confirm_failures(waiting, math.inf, event.arrived, windows)
        if take_call(run, event, windows):
            state.runs[key] = run
            state.retries.set(key, event.arrived + QUIET_SECONDS / 2)
            for failure in (run.failures or {}).values():
                failure.due = event.arrived
        elif run.usd:
            windows.add_run_cost(run)

    def _take_work(self, key: str, run: Run, kind: str, event: Event) -> None:
        state, windows = self._state, self._windows
        if not (run.service and run.version and run.tenant and run.environment and run.user_id and run.task_type):
            _label(run, event)
        if kind in _CALLS:
            if take_call(run, event, windows):
                state.retries.set(key, min([failure.due for failure in (run.failures or {}).values()]))
        elif kind == "step":
            take_turn(run, event, windows)
        elif kind == "run_start" and not (run.has_begun or run.has_ended):
            run.has_begun = True
            if source := state.sources.get(run.source):
                source.open[key] = None
                source.pulse.begun += 1
        elif kind == "run_end" and not run.has_ended:
            self._end(key, run, event)

    def _end(self, key: str, run: Run, event: Event) -> None:
        state = self._state
        take_end(run, event, self._windows)
        run.has_ended, ran_at = True, min(event.ts, event.arrived)
        if event.score is not None:
            self._windows.add_grade(run, "score", event.score, ran_at)
        source = state.sources.get(run.source)
        if source and run.has_begun:
            source.open.pop(key, None)
            source.pulse.ended += 1
        if state.ran.ends.size >= REMEMBERED_RUNS:
            state.ran, state.ran_before = Ran(), state.ran
        labels = state.ran.labels
        place = labels.setdefault(f"{run.environment}\0{run.service}\0{run.agent}\0{run.version}", len(labels))
        state.ran.ends.put(xxh3_64_intdigest(key.encode()), float(int(ran_at) << _LABEL_BITS | place))

    def _take_score(self, event: Event) -> None:
        state, key, at = self._state, f"{event.project}\0{event.run_id}", event.arrived
        run, ran_at = state.runs.get(key), min(event.ts, at)
        if run is None or run.has_ended:
            agent = "" if event.agent == NO_AGENT else event.agent
            run = Run(event.project, event.run_id or "", agent, "", at, at - event.ts > BACKFILL_SECONDS)
            digest = xxh3_64_intdigest(key.encode())
            for ran in (state.ran, state.ran_before):
                if packed := int(ran.ends.get(digest) or 0):
                    labels = list(ran.labels)[packed & ((1 << _LABEL_BITS) - 1)].split("\0")
                    run.environment, run.service, run.agent, run.version = labels[0], labels[1], labels[2], labels[3]
                    ran_at = float(packed >> _LABEL_BITS)
                    break
            _label(run, event)
        if event.name is not None and event.score is not None:
            self._windows.add_grade(run, event.name, event.score, ran_at)

    def _begin(self, run: Run, began: float) -> None:
        state = self._state
        run.source = f"{run.project}\0{run.environment}\0{run.service}\0{'' if run.service else run.agent}"
        source = state.sources.get(run.source)
        if source is None:
            if len(state.sources) >= MAX_SOURCES:
                del state.sources[next(iter(state.sources))]
            source = state.sources[run.source] = Source(run.project, run.environment, Pulse(run.service, run.agent))
        if not 0.0 <= began - source.last_start < BEAT_SECONDS and len(source.pulse.starts) < 200:
            source.last_start = began
            source.pulse.starts.append(began)
        self._hear(run, run.heard_at)

    def _hear(self, run: Run, at: float) -> None:
        state = self._state
        pause, run.heard_at = at - run.heard_at, at
        source = state.sources.get(run.source)
        if source is None:
            return
        pulse = source.pulse
        pulse.heard_at = at
        if pause > pulse.pause and not run.has_ended:
            pulse.pause = pause
        if not source.is_touched:
            self._touch(run.source, source)
            state.quiet.set(run.source, at + QUIET_SECONDS)

    def _touch(self, key: str, source: Source) -> None:
        if not source.is_touched:
            source.is_touched = True
            self._state.touched.append(key)

    def _look_for_cut_off(self, key: str, at: float) -> None:
        state = self._state
        if (source := state.sources.get(key)) and source.open:
            self._windows.move_to(at)
            left = [(state.runs[each].heard_at, state.runs[each].run_id) for each in source.open]
            source.pulse.cut_off = sorted(left)[-_MAX_CUT_OFF:]
            self._touch(key, source)

    def _sweep(self, now: float) -> None:
        state = self._state
        state.sweep_at = now + _FORGET_ENDED
        idle = [
            key
            for key, run in state.runs.items()
            if now - run.heard_at > (_FORGET_ENDED if run.has_ended else _FORGET_OPEN) and not run.failures
        ]
        for key in idle:
            self._forget(key)
        for key in [key for key, source in state.sources.items() if now - source.pulse.heard_at > 2 * _FORGET_OPEN]:
            del state.sources[key]

    def _forget(self, key: str) -> None:
        run = self._state.runs.pop(key)
        self._state.retries.cancel(key)
        if source := self._state.sources.get(run.source):
            source.open.pop(key, None)


def _label(run: Run, event: Event) -> None:
    run.environment = run.environment or event.environment or ""
    run.service = run.service or event.service or ""
    run.version = run.version or event.version or ""
    run.tenant = run.tenant or event.tenant or ""
    run.user_id = run.user_id or event.user_id or ""
    run.task_type = run.task_type or event.task_type or ""
