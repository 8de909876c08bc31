"""Put a new span in its trace, and note what it tells about the trace as a whole."""

import heapq

from headwater_processors.traces.joining import MAX_RUN_TRACES, add_to_run
from headwater_processors.traces.model_calls import pair_with_twin
from headwater_processors.traces.notes import NOTE_KINDS, file_note
from headwater_processors.traces.reports import CALL_KINDS
from headwater_processors.traces.state import Project, Trace, remember, simple_name
from headwater_schemas.span import Span

_COUNTABLE = frozenset({"llm", "usage", "tool", "handoff", "agent"})
_THREAD_TRACES = 16


def file_span(project: Project, trace: Trace, span: Span) -> None:
    trace.spans[span.span_id] = span
    trace.last_arrived = span.arrived
    if span.kind in NOTE_KINDS:
        file_note(project, trace, span)
        return
    trace.only_notes = False
    trace.entered = trace.entered or span.remote_parent
    if span.labels and (span.started_at < trace.labelled_from or span.labels != trace.labels):
        _note_labels(project, trace, span, span.labels)
    if span.started_at < trace.started_at:
        trace.started_at = span.started_at
    if span.ended_at > trace.ended_at:
        trace.ended_at = span.ended_at
    trace.task_type = trace.task_type or span.task_type
    trace.team = trace.team or span.team
    if span.parent_id is None:
        trace.root = span
    else:
        trace.children.setdefault(span.parent_id, []).append(span.span_id)
    if span.kind in _COUNTABLE or span.paused:
        heapq.heappush(trace.pending, (span.ended_at, span.span_id))
    if span.kind in CALL_KINDS:
        pair_with_twin(project, trace, span)
    elif span.kind == "message":
        remember(trace.messages, span.span_id, trace.messages.get(span.span_id, False))
    elif span.agent and not span.tool:
        remember(project.agents, simple_name(span.agent), span.agent)
    if span.run_id and trace.run_id is None:
        add_to_run(project, trace, span.run_id)
    _note_thread(project, trace, span)


def note_link(trace: Trace, target: Trace, span: Span) -> None:
    """`span` links to a span of `target`, which may not have arrived."""
    if span.link and span.kind != "message":
        remember(target.messages, span.link[1], True)
    if target is trace:
        trace.links_to_itself = trace.links_to_itself or span.parent_id is not None
    elif span.parent_id is None and len(target.followers) < MAX_RUN_TRACES:
        target.followers.append(trace.id)


def _note_labels(project: Project, trace: Trace, span: Span, labels: dict[str, str]) -> None:
    """Where spans disagree, as an agent and one that it runs may, the outermost is right."""
    if trace.fates and not labels.keys() <= trace.labels.keys():
        project.last_late_label = span.arrived
    outermost = span.started_at <= trace.labelled_from
    trace.labels = trace.labels | labels if outermost else labels | trace.labels
    trace.labelled_from = min(trace.labelled_from, span.started_at)


def _note_thread(project: Project, trace: Trace, span: Span) -> None:
    if span.thread and trace.thread is None:
        trace.thread = span.thread
        remember(project.threads, span.thread, [*project.threads.get(span.thread, ())[1 - _THREAD_TRACES :], trace.id])
    if span.graph_step is not None:
        trace.is_graph = True
        trace.opens_thread = trace.opens_thread or span.graph_step == 1
    if span.paused:
        again = (other for other in trace.spans.values() if other.name == span.name)
        if not any(other.started_at > span.ended_at for other in again):
            remember(trace.pauses, span.name, span.ended_at)
    elif trace.pauses and span.started_at > trace.pauses.get(span.name, span.started_at):
        del trace.pauses[span.name]
