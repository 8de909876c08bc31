"""Handoffs that no span states: graph edges, a crew's tasks in turn, an agent that runs another."""

from headwater_processors.traces.attribution import put
from headwater_processors.traces.state import Handoff, Run, Trace, Turn, simple_name
from headwater_processors.traces.waiting import CLOCK_SLACK, Visit
from headwater_schemas.span import Span

MAX_TURNS = 256


def note_handoff(run: Run, handoff: Handoff) -> None:
    run.handoffs.append(handoff)
    del run.handoffs[:-MAX_TURNS]


def was_inferred(run: Run, stated: Handoff) -> bool:
    return any(
        other.inferred_since is not None
        and other.inferred_since <= stated.at <= other.at
        and (other.source, other.target) == (stated.source, stated.target)
        for other in run.handoffs
    )


def infer_handoffs(visit: Visit, run: Run, turns: list[Turn]) -> None:
    """Say who passed control to each of these turns, unless a span already did."""
    for turn in sorted(turns, key=lambda turn: turn.started_at):
        trace = visit.project.traces.get(turn.trace_id)
        host = _host(trace, turn) if trace else None
        turn.inside = host.span_id if host else ""
        if host and host.agent and host.kind == "agent":
            sources = {host.agent: host.started_at}
        else:
            sources = _predecessors(run, turn)
        turn.follows = bool(sources)
        if not sources or turn.agent in sources or _stated(run, None, turn.agent, min(sources.values()), turn.ended_at):
            continue
        for number, (source, since) in enumerate(sources.items()):
            if _returns(run, source, turn):
                continue
            event_id = f"{turn.trace_id}:{turn.span_id}:handoff{number}"
            put(visit, run, "handoff", source, turn.started_at, event_id, to_agent=turn.agent, status="ok")
            note_handoff(run, Handoff(source, turn.agent, turn.started_at, since))


def _host(trace: Trace, turn: Turn) -> Span | None:
    """The tool, or the turn of another agent, that this turn ran inside."""
    span = trace.spans.get(turn.span_id)
    for outer in trace.ancestors(span) if span else ():
        is_turn = outer.kind == "agent" and trace.fates.get(outer.span_id) == "counted"
        if outer.tool or (is_turn and outer.agent not in (None, turn.agent)):
            return outer
    return None


def _predecessors(run: Run, turn: Turn) -> dict[str, float]:
    """The agents of the last turn that ended before this one and of any that ran beside that, with their starts."""
    before = [
        other
        for other in run.turns
        if other.inside == turn.inside and other is not turn and other.ended_at <= turn.started_at + CLOCK_SLACK
    ]
    if not before:
        return {}
    last = max(before, key=lambda other: other.ended_at)
    beside = [other for other in before if other is last or other.ended_at > last.started_at + CLOCK_SLACK]
    return {other.agent: other.started_at for other in beside}


def _stated(run: Run, source: str | None, target: str, since: float, until: float) -> bool:
    return any(
        handoff.inferred_since is None
        and since <= handoff.at <= until
        and source in (None, handoff.source)
        and simple_name(handoff.target) == simple_name(target)
        for handoff in run.handoffs
    )


def _returns(run: Run, source: str, turn: Turn) -> bool:
    """A worker that finishes does not hand off to the supervisor that sent it."""
    own = [other.started_at for other in run.turns if other.agent == turn.agent and other.started_at < turn.started_at]
    return bool(own) and _stated(run, turn.agent, source, max(own), turn.started_at)
