"""A tool's span is a tool call, or a handoff in disguise. A call of a tool that does not exist has no span."""

from headwater_processors.traces.attribution import agent_of, put, put_span, turn_id
from headwater_processors.traces.handoffs import note_handoff, was_inferred
from headwater_processors.traces.joining import join_run
from headwater_processors.traces.reports import CALL_KINDS, with_notes
from headwater_processors.traces.state import Handoff, Run, ToolRequest, Trace, remember, simple_name
from headwater_processors.traces.waiting import Visit, wait_unless
from headwater_schemas.span import Span

TOOL_KINDS = ("tool", "handoff")
_MAX_WAITING = 256
_FAILURE = {"status": "error", "error_class": "unknown_tool", "detail": "the model asked for a tool that it lacks"}


def count_tool(visit: Visit, span: Span) -> None:
    """Raises NotYet."""
    if _counted_around(visit.trace, span):
        return
    span = with_notes(visit.trace, span)
    agent = agent_of(visit, span)
    target = _target(visit, span, agent)
    parent_id = turn_id(visit, span)
    if target is None:
        hashes = {"args_hash": span.args_hash, "result_hash": span.result_hash, "flags": span.flags}
        put_span(visit, span, "tool_call", agent, parent_id=parent_id, tool=span.tool, **hashes)
    else:
        # A delegate works inside the tool, so control passed when the tool began.
        handoff = Handoff(agent, target, span.started_at)
        if not was_inferred(join_run(visit, span.arrived), handoff):
            fields = {"ts": handoff.at, "duration_ms": None, "to_agent": target, "payload_hash": span.args_hash}
            note_handoff(put_span(visit, span, "handoff", agent, parent_id=parent_id, **fields), handoff)
    _withdraw_requests(visit, span)
    remember(visit.project.plain_tools, span.tool or "", target is None)


def _counted_around(trace: Trace, span: Span) -> bool:
    """Two instrumentations, or an MCP client and its server, put a tool's span directly inside another."""
    nearby = [trace.spans[child_id] for child_id in trace.children.get(span.span_id, ())]
    if parent := trace.spans.get(span.parent_id or ""):
        nearby.append(parent)
    return any(other.tool == span.tool and trace.fates.get(other.span_id) == "counted" for other in nearby)


def _target(visit: Visit, span: Span, agent: str) -> str | None:
    known = visit.project.agents.get(simple_name(span.to_agent)) if span.to_agent else None
    if known or span.kind == "handoff":
        return known or span.to_agent
    if not visit.project.plain_tools.get(span.tool or ""):
        wait_unless(visit.descendants_in(span))
        if span.to_agent:
            wait_unless(visit.rest_in(span.arrived))
    return _delegate(visit, span, agent) or (span.to_agent if _left_for_good(visit, span, agent) else None)


def _delegate(visit: Visit, span: Span, agent: str) -> str | None:
    """The first other agent that worked inside the tool."""
    if span.span_id not in visit.trace.children:
        return None
    inside = visit.trace.beneath(span, TOOL_KINDS)
    calls = sorted((other for other in inside if other.kind in CALL_KINDS), key=lambda other: other.started_at)
    workers = calls or [other for other in inside if other.kind == "agent" and other.agent]
    return next((name for worker in workers if (name := agent_of(visit, worker)) != agent), None)


def _left_for_good(visit: Visit, span: Span, agent: str) -> bool:
    """`transfer_to_x`, where no agent x was ever seen, is a handoff if it took nothing and its caller stopped."""
    if span.to_agent is None or span.args_hash is not None or visit.project.plain_tools.get(span.tool or ""):
        return False
    later = (other for other in visit.trace.spans.values() if other.kind == "llm" and other.started_at > span.ended_at)
    return not any(agent_of(visit, call) == agent for call in later)


def expect_requests(run: Run, call: Span, agent: str, parent_id: str | None) -> None:
    """Most frameworks answer a call of a tool that the model was not offered in words, and make no span.

    Unless a tool of that name runs after all, it is a failed call once its agent calls a model again, or the run ends.
    """
    for number, (tool, args_hash) in enumerate(call.unknown_tools or ()):
        name = f"{call.trace_id}:{call.span_id}:tool{number}"
        run.requests.append(ToolRequest(name, agent, tool, args_hash, parent_id, call.ended_at))
    del run.requests[:-_MAX_WAITING]


def _withdraw_requests(visit: Visit, tool: Span) -> None:
    run = visit.project.runs.get(visit.trace.run_id or "")
    if run and run.requests:
        run.requests = [request for request in run.requests if request.tool != tool.tool]


def report_requests(visit: Visit, run: Run, agent: str | None = None) -> None:
    """Those of this agent, or of all."""
    for request in [request for request in run.requests if agent in (None, request.agent)]:
        run.requests.remove(request)
        if simple_name(request.tool.rpartition("_to_")[2]) in visit.project.agents:
            # Some instrumentations leave out of their list the agents that a model may call on.
            continue
        fields = {"tool": request.tool, "args_hash": request.args_hash, "parent_id": request.parent_id}
        put(visit, run, "tool_call", request.agent, request.at, request.id, **fields, **_FAILURE)
