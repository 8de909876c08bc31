"""Steps and pauses."""

from headwater_processors.traces.attribution import UNNAMED, agent_of, open_run, put, put_span
from headwater_processors.traces.handoffs import MAX_TURNS, infer_handoffs
from headwater_processors.traces.joining import join_run
from headwater_processors.traces.reports import CALL_KINDS
from headwater_processors.traces.state import Pause, Turn, remember
from headwater_processors.traces.waiting import Visit
from headwater_schemas.span import Span


def count_turn(visit: Visit, span: Span) -> None:
    """An agent's span is a step if it did work itself, unlike a graph or a router. Raises NotYet."""
    inside = visit.trace.beneath(span, ("agent",))
    calls = sorted((other for other in inside if other.kind in CALL_KINDS), key=lambda other: other.started_at)
    if not calls and not _acted_without_model(visit, span, inside):
        return
    agent = agent_of(visit, span)
    setup = [*calls, span]
    prompt_version = next((other.prompt_version for other in setup if other.prompt_version), None)
    outer = next((other for other in visit.trace.ancestors(span) if other.kind == "agent"), None)
    run = put_span(
        visit,
        span,
        "step",
        agent,
        span_id=span.turn or span.span_id,
        parent_id=outer.turn or outer.span_id if outer and outer.agent != span.agent else None,
        model=next((other.model for other in setup if other.model and other.output_tokens != 0), None),
        prompt_version=prompt_version,
        tools=next((other.tools for other in setup if other.tools), None),
        params=next((other.params for other in setup if other.params), None),
    )
    if len(run.turns) >= MAX_TURNS:
        infer_handoffs(visit, run, [turn for turn in run.turns[: MAX_TURNS // 2] if turn.inside is None])
        del run.turns[: MAX_TURNS // 4]
    for later in run.turns:
        if not later.follows and later.started_at >= span.ended_at:
            later.inside = None
    run.turns.append(Turn(agent, span.trace_id, span.span_id, span.started_at, span.ended_at, span.arrived))
    if run.last_turn is None or span.ended_at >= run.last_turn.ended_at:
        run.last_turn = span
    if prompt_version and span.agent:
        prompts = visit.project.prompts
        remember(prompts, prompt_version, agent if prompts.get(prompt_version, agent) == agent else "")


def _acted_without_model(visit: Visit, span: Span, inside: list[Span]) -> bool:
    """It used tools or failed, or its model calls are not traced. A graph's node needs a call to be an agent."""
    if span.agent is None or span.graph_step is not None or any(other.kind == "agent" for other in inside):
        return False
    if any(other.tool for other in inside):
        return True
    # OpenLLMetry puts an empty span for the agent beside the one that has its work.
    return not visit.trace.is_graph and visit.final and not span.paused


def count_pause(visit: Visit, span: Span) -> None:
    """A wait for a person is a request for approval, so that the run is not thought abandoned. Raises NotYet."""
    run = join_run(visit, span.arrived)
    agent = next(reversed(run.callers), None) or span.agent or span.service or UNNAMED
    open_run(visit, span, agent)
    if run.pause is None:
        run.pause = Pause(span.span_id, agent, span.trace_id, span.ended_at)
        request = {"id": span.span_id, "tool": span.tool, "decision": "requested", "reason": span.name or None}
        put(visit, run, "approval", agent, span.ended_at, f"{span.trace_id}:{span.span_id}:paused", **request)
