"""A tool's span is a tool call, or a handoff in disguise."""

from headwater_processors.traces.attribution import agent_of, put_span, turn_id
from headwater_processors.traces.handoffs import note_handoff, was_inferred
from headwater_processors.traces.joining import join_run
from headwater_processors.traces.model_calls import CALL_KINDS
from headwater_processors.traces.state import Handoff, Trace, remember, simple_name
from headwater_processors.traces.waiting import Visit, wait_unless
from headwater_schemas.span import Span

TOOL_KINDS = ("tool", "handoff")


def count_tool(visit: Visit, span: Span) -> None:
    """Raises NotYet."""
    if _counted_around(visit.trace, span):
        return
    agent = agent_of(visit, span)
    target = _target(visit, span, agent)
    parent_id = turn_id(visit, span)
    if target is None:
        hashes = {"args_hash": span.args_hash, "result_hash": span.result_hash}
        put_span(visit, span, "tool_call", agent, parent_id=parent_id, tool=span.tool, **hashes)
    else:
        # A delegate works inside the tool, so control passed when the tool began.
        handoff = Handoff(agent, target, span.started_at)
        if not was_inferred(join_run(visit, span.arrived), handoff):
            fields = {"ts": handoff.at, "duration_ms": None, "to_agent": target, "payload_hash": span.args_hash}
            note_handoff(put_span(visit, span, "handoff", agent, parent_id=parent_id, **fields), handoff)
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
