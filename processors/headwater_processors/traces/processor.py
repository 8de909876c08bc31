"""Spans in, events out. This file keeps the timers and the caps; `progress` decides what a trace means."""

from collections.abc import Sequence
from typing import Final

from msgspec.structs import replace

from headwater_processors.processor import Output, Placement
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_processors.traces.checkpointed import TracesState
from headwater_processors.traces.filing import file_span, note_link
from headwater_processors.traces.notes import NOTE_KINDS
from headwater_processors.traces.progress import advance
from headwater_processors.traces.state import Project, Trace
from headwater_processors.traces.waiting import CLOCK_SLACK, RUNNING, Visit
from headwater_schemas.decoding import decode_event
from headwater_schemas.event import Event
from headwater_schemas.rules import Rules
from headwater_schemas.span import Span

MAX_SPANS = 200_000
MAX_TRACES = 100_000
_FORMAT: Final = 1
# How long after its last span a trace is remembered. A finished one keeps its spans for less.
_KEEP_SPANS: Final = 60.0
_KEEP_FINISHED: Final = 15 * 60.0
_KEEP_OPEN: Final = 2 * 3600.0
_KEEP_PAUSED: Final = 7 * 86400.0
_CAP_CLEARS_AFTER: Final = 15 * 60.0
_CAP: Final = "unfinished_spans"


class TracesProcessor:
    def __init__(self, placement: Placement) -> None:
        self._state = TracesState()
        self._from_file = False
        self._events: list[Event] = []
        self._records: list[Output] = []

    def configure(self, rules: Rules, since: float | None) -> None:
        self._from_file = since is None

    def process(self, items: Sequence[Span]) -> None:
        state, last = self._state, None
        for span in items:
            project = state.projects.get(span.project)
            if project is None:
                project = state.projects[span.project] = Project(span.project)
            project.last_arrived = span.arrived
            trace = self._trace(project, span.trace_id, span.arrived)
            repeated = span.span_id in trace.spans or span.span_id in trace.seen
            overtaken = span.arrived > trace.last_arrived and span.ended_at < trace.ended_at - CLOCK_SLACK
            if repeated or (overtaken and span.kind not in NOTE_KINDS):
                project.last_disorder = span.arrived
            if repeated:
                continue
            if span.event is not None:
                span = self._import(span)
            file_span(project, trace, span)
            if trace is not last:
                state.visits.set(f"{trace.id} {project.name}", span.arrived)
                last = trace
            if span.link:
                note_link(trace, self._trace(project, span.link[0], span.arrived), span)
            state.counter.add(span)
            state.spans += 1
            if state.spans > MAX_SPANS or state.traces > MAX_TRACES:
                self._make_room(span.arrived)

    def tick(self, now: float) -> None:
        state = self._state
        if state.visits.any_due(now):
            for _, key in state.visits.pop_due(now):
                trace_id, _, name = key.partition(" ")
                self._look_after(state.projects[name], state.projects[name].traces[trace_id], now)
        if state.cap_clears.any_due(now):
            for at, name in state.cap_clears.pop_due(now):
                state.book.resolve_cap(name, _CAP, at)
        self._records += state.counter.report(now)

    def finish(self, now: float) -> None:
        # A run ends only when none of its traces holds anything back, which takes a round of its own.
        for _ in range(2):
            for project in self._state.projects.values():
                for trace in sorted(project.traces.values(), key=lambda trace: trace.ended_at):
                    advance(self._visit(project, trace, now, final=True))
        self._records += self._state.counter.report(now, final=True)

    def drain(self) -> list[Output]:
        outputs = [*self._events, *self._records, *self._state.book.drain()]
        self._events.clear()
        self._records.clear()
        return outputs

    def snapshot(self) -> bytes:
        return pack_state(_FORMAT, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(_FORMAT, snapshot, TracesState)

    def _trace(self, project: Project, trace_id: str, now: float) -> Trace:
        trace = project.traces.get(trace_id)
        if trace is None:
            trace = project.traces[trace_id] = Trace(trace_id, now)
            self._state.traces += 1
            self._state.visits.set(f"{trace_id} {project.name}", now)
        return trace

    def _import(self, span: Span) -> Span:
        """A span that Headwater exported carries its event whole."""
        try:
            event = decode_event((span.event or "").encode())
        except ValueError:
            return replace(span, event=None, kind="unknown")
        event.project = span.project
        event.event_id = event.event_id or f"{span.trace_id}:{span.span_id}"
        self._events.append(event)
        return replace(span, event=None)

    def _visit(self, project: Project, trace: Trace, now: float, final: bool = False) -> Visit:
        return Visit(project, trace, now, self._from_file, final, self._events)

    def _look_after(self, project: Project, trace: Trace, now: float) -> None:
        waiting = advance(visit := self._visit(project, trace, now))
        idle, finished = now - trace.last_arrived, _is_finished(project, trace)
        forget_at = trace.last_arrived + (_KEEP_FINISHED if finished else _KEEP_PAUSED if trace.pauses else _KEEP_OPEN)
        let_go_at = trace.last_arrived + (_KEEP_SPANS if finished else _KEEP_OPEN)
        if now >= forget_at:
            self._forget(project, trace, now)
            return
        if now >= let_go_at and trace.spans:
            self._let_go(project, trace, now)
        if waiting:
            due = max(now + (1 if idle <= RUNNING else 15), visit.idle_until)
        else:
            # Another trace may finish this one's run meanwhile.
            due = min(forget_at, now + max(_KEEP_SPANS, idle)) if trace.spans else forget_at
        self._state.visits.set(f"{trace.id} {project.name}", due)

    def _let_go(self, project: Project, trace: Trace, now: float) -> None:
        if not _is_finished(project, trace):
            advance(self._visit(project, trace, now, final=True))
        self._state.spans -= trace.let_go()

    def _forget(self, project: Project, trace: Trace, now: float) -> None:
        self._let_go(project, trace, now)
        self._state.visits.cancel(f"{trace.id} {project.name}")
        self._state.traces -= 1
        del project.traces[trace.id]
        if run := project.runs.get(trace.run_id or ""):
            run.traces.remove(trace.id)
            if not run.traces:
                del project.runs[run.id]
        if not project.traces:
            del self._state.projects[project.name]

    def _make_room(self, now: float) -> None:
        """Free a fifth of each cap: finished traces first, then the longest idle, which are counted as they stand."""
        state = self._state
        everything = [(project, trace) for project in state.projects.values() for trace in project.traces.values()]
        everything.sort(key=lambda pair: (not _is_finished(*pair), pair[1].last_arrived))
        for project, trace in everything:
            too_many_traces = state.traces > MAX_TRACES * 0.8
            if not too_many_traces and state.spans <= MAX_SPANS * 0.8:
                return
            if not _is_finished(project, trace) and (trace.pending or trace.run_id):
                state.book.report_cap(project.name, _CAP, MAX_SPANS, now)
                state.cap_clears.set(project.name, now + _CAP_CLEARS_AFTER)
            if too_many_traces:
                self._forget(project, trace, now)
            else:
                self._let_go(project, trace, now)


def _is_finished(project: Project, trace: Trace) -> bool:
    if trace.pending:
        return False
    run = project.runs.get(trace.run_id or "")
    return run.ended if run and run.first_agent else trace.root is not None or trace.only_notes
