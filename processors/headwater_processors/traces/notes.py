"""What comes beside a trace's spans: log records about them, and evaluations of them."""

import heapq
from typing import Any

from headwater_processors.traces.attribution import UNNAMED, duration_ms
from headwater_processors.traces.joining import join_run
from headwater_processors.traces.reports import CALL_KINDS, call_fields
from headwater_processors.traces.state import Project, Trace
from headwater_processors.traces.waiting import Visit, wait_unless
from headwater_schemas.event import NO_AGENT, Event, EventType
from headwater_schemas.span import Span

NOTE_KINDS = ("note", "score")
_BEHIND_SPANS = 86400.0


def file_note(project: Project, trace: Trace, note: Span) -> None:
    """It changes neither the trace's times nor its shape."""
    trace.only_notes = not trace.ended_at
    if note.kind == "note" and note.parent_id:
        trace.notes.setdefault(note.parent_id, []).append(note.span_id)
        if note.flags is not None:
            project.last_logged_answer = note.arrived
    if note.kind == "score" or note.model or note.tool:
        # After the span that it is about, which would otherwise wait behind it.
        heapq.heappush(trace.pending, (note.ended_at + _BEHIND_SPANS, note.span_id))


def count_note(visit: Visit, note: Span) -> None:
    """A call that only a log record reports is an event of its own. Raises NotYet."""
    project, trace = visit.project, visit.trace
    parent = trace.spans.get(note.parent_id or "")
    if parent is None and note.parent_id and note.parent_id in trace.seen:
        return
    if (parent and parent.kind in CALL_KINDS) or note.response_id in project.responses:
        return
    if note.parent_id is None and note.thread in project.threads:
        return
    wait_unless(visit.long_wait_over(note.arrived))
    outcome = {"status": "error" if note.failed else "ok", "error_class": note.error_class, "detail": note.detail}
    fields = {"tool": note.tool, "args_hash": note.args_hash} if note.tool else call_fields(note)
    labels = {"session_id": note.thread, **(note.labels or {}), "service": note.service, "version": note.version}
    _put(
        visit,
        note,
        "tool_call" if note.tool else "llm_call",
        note.agent or (parent and parent.agent) or note.service or UNNAMED,
        # Without spans, nothing would end its run.
        run_id=trace.run_id,
        duration_ms=duration_ms(note.started_at, note.ended_at) or None,
        **outcome | fields | labels,
    )


def count_score(visit: Visit, score: Span) -> None:
    """Raises NotYet."""
    run_id = score.run_id or _scored_run(visit, score)
    labels = run.labels if (run := visit.project.runs.get(run_id or "")) else {}
    fields = {"session_id": score.thread, **labels, "name": score.name, "score": score.score}
    _put(visit, score, "score", NO_AGENT, run_id=run_id, source=score.scope or None, **fields)


def _scored_run(visit: Visit, score: Span) -> str | None:
    """A response's id says more than the trace, which may be the evaluator's own. A forgotten trace names its run."""
    project, trace = visit.project, visit.trace
    if score.response_id in project.responses:
        trace_id = project.responses[score.response_id][0]
        if trace_id != trace.id:
            return (project.traces[trace_id].run_id if trace_id in project.traces else None) or trace_id
    elif score.response_id or trace.only_notes:
        wait_unless(visit.stragglers_in(score.arrived))
    if score.parent_id is None:
        return None if score.thread else score.response_id or trace.id
    return trace.id if trace.only_notes else join_run(visit, score.arrived).id


def _put(visit: Visit, note: Span, kind: EventType, agent: str, **fields: Any) -> None:
    event_id = f"{note.trace_id}:{note.span_id}"
    visit.out.append(Event(ts=note.ended_at, agent=agent, type=kind, project=note.project, event_id=event_id, **fields))
