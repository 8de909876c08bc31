"""Which agent did a span's work, and putting out an event in its name."""

from typing import Any

from headwater_processors.traces.joining import join_run
from headwater_processors.traces.state import Run, Trace, remember
from headwater_processors.traces.waiting import Visit, wait_unless
from headwater_schemas.event import Event, EventType
from headwater_schemas.limits import MAX_NUMBER
from headwater_schemas.span import Span

UNNAMED = "agent"


def agent_of(visit: Visit, span: Span) -> str:
    """The agent that the span or its nearest ancestor names, else the service. Raises NotYet."""
    source = span
    if span.agent is None and not span.serves_last_caller:
        for source in visit.trace.ancestors(span):
            if source.agent is not None or source.serves_last_caller:
                break
    # A node of the outermost graph is an agent only if it calls a model.
    if source.serves_last_caller or (source.graph_step and span.tool):
        return _node_owner(visit, span, source.agent)
    if source.agent is not None:
        return source.agent
    if source.parent_id is None:
        return span.service or UNNAMED
    return _guess(visit, span, source.parent_id)


def _node_owner(visit: Visit, span: Span, node: str | None) -> str:
    callers = join_run(visit, span.arrived).callers
    if node is not None and node in callers:
        return node
    # The call that asked for the tool may be in a request that was overtaken. For a handoff, that would matter.
    wait_unless(visit.descendants_in(span) and ((callers and not span.to_agent) or visit.stragglers_in(span.arrived)))
    return next(reversed(callers), None) or node or span.service or UNNAMED


def _guess(visit: Visit, span: Span, missing: str) -> str:
    """The span that names the agent is still running, or lost. One guess holds for all that is beneath it."""
    trace = visit.trace
    if missing not in trace.guesses:
        known = visit.project.prompts.get(span.prompt_version or "")
        wait_unless(
            visit.rest_in(span.arrived) or (known and not visit.from_file and visit.stragglers_in(span.arrived))
        )
        run = visit.project.runs.get(trace.run_id or "")
        handed = [handoff.target for handoff in run.handoffs if handoff.at <= span.started_at] if run else []
        remember(trace.guesses, missing, known or (handed[-1] if handed else span.service or UNNAMED))
    return trace.guesses[missing]


def turn_id(visit: Visit, span: Span) -> str | None:
    """The `span_id` of the step that this span is part of, or its own parent while that is not known."""
    if span.turn:
        return span.turn
    for ancestor in visit.trace.ancestors(span):
        if ancestor.turn or ancestor.kind == "agent":
            return ancestor.turn or ancestor.span_id
    return span.parent_id


def open_run(visit: Visit, span: Span, agent: str) -> Run:
    """The span's run, started and resumed as far as needed. Raises NotYet."""
    run, trace = join_run(visit, span.arrived), visit.trace
    wait_unless(visit.labels_in(span.arrived))
    take_labels(run, trace, span)
    if run.first_agent is None:
        run.first_agent = agent
        run.started_at = min(visit.project.traces[trace_id].started_at for trace_id in run.traces)
        put(visit, run, "run_start", agent, run.started_at, f"{trace.id}:start")
    if run.pause and span.started_at > run.pause.at and (trace.id != run.pause.trace_id or not trace.pauses):
        resume(visit, run, max(trace.started_at, run.pause.at) if trace.id != run.pause.trace_id else span.started_at)
    return run


def take_labels(run: Run, trace: Trace, span: Span) -> None:
    """The run's first trace has the last word. Those that follow only add to it."""
    run.thread = run.thread or trace.thread
    if run.labels and trace.labels.items() <= run.labels.items() and not (span.version or trace.task_type):
        return
    own = (("service", span.service), ("version", span.version), ("task_type", trace.task_type))
    known = {name: value for name, value in own if value} | run.labels
    run.labels = known | trace.labels if trace.id == run.traces[0] else trace.labels | known


def resume(visit: Visit, run: Run, at: float) -> None:
    if pause := run.pause:
        # Spans do not say what the person answered, only that the run went on.
        answer = {"id": pause.id, "decision": "granted", "reason": "resumed"}
        put(visit, run, "approval", pause.agent, at, f"{pause.trace_id}:{pause.id}:resumed", **answer)
        run.pause = None


def put(visit: Visit, run: Run, kind: EventType, agent: str, ts: float, event_id: str, **fields: Any) -> None:
    _put(visit, run, {"ts": ts, "agent": agent, "type": kind, "event_id": event_id, **run.labels, **fields})


def _put(visit: Visit, run: Run, fields: dict[str, Any]) -> None:
    fields["project"], fields["run_id"] = visit.project.name, run.id
    fields.setdefault("session_id", run.thread)
    visit.out.append(Event(**fields))


def put_span(visit: Visit, span: Span, kind: EventType, agent: str, **fields: Any) -> Run:
    """Put out the one event that a span stands for. Raises NotYet."""
    run = open_run(visit, span, agent)
    own: dict[str, Any] = {
        **run.labels,
        "ts": span.ended_at,
        "agent": agent,
        "type": kind,
        "event_id": f"{span.trace_id}:{span.span_id}",
        "span_id": span.span_id,
        "status": "error" if span.failed else "ok",
        "duration_ms": duration_ms(span.started_at, span.ended_at),
        "error_class": span.error_class,
        "detail": span.detail,
        # A trace can cross services.
        "service": span.service or run.labels.get("service"),
        "version": span.version or run.labels.get("version"),
        **fields,
    }
    _put(visit, run, own)
    visit.trace.fates[span.span_id] = "counted"
    return run


def duration_ms(start: float, end: float) -> float:
    return min(max(round((end - start) * 1000, 3), 0.0), MAX_NUMBER)
