"""Each model call counts once, however many spans report it."""

from msgspec.structs import replace

from headwater_processors.traces.attribution import agent_of, put_span, turn_id
from headwater_processors.traces.state import Project, Trace, remember
from headwater_processors.traces.waiting import CLOCK_SLACK, Visit, wait_unless
from headwater_schemas.span import Span

CALL_KINDS = ("llm", "usage")
# Work beneath one of these is other work, not another view of the same call.
BOUNDARIES = ("tool", "handoff", "agent")
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")
_FACTS = ("model", "provider", "cost_usd", "ttft_ms", "prompt_version", "tools", "params")
_RECENT = 8


def pair_with_twin(project: Project, trace: Trace, span: Span) -> None:
    """On arrival: a framework and its model client may each report a call, with neither span inside the other."""
    candidates = [(trace, trace.spans[span_id]) for span_id in trace.recent_calls]
    trace.recent_calls = [*trace.recent_calls[1 - _RECENT :], span.span_id]
    if span.response_id:
        trace_id, span_id = project.responses.get(span.response_id, ("", ""))
        if (elsewhere := project.traces.get(trace_id)) and span_id in elsewhere.spans:
            candidates.append((elsewhere, elsewhere.spans[span_id]))
        remember(project.responses, span.response_id, (trace.id, span.span_id))
    for home, other in candidates:
        fate = home.fates.get(other.span_id)
        if other.output_tokens != span.output_tokens or fate == "dropped" or not _are_twins(span, other):
            continue
        # The framework's span is the longer one, and the better placed.
        if fate or other.ended_at - other.started_at >= span.ended_at - span.started_at:
            home.spans[other.span_id], trace.fates[span.span_id] = _merged(other, span), "dropped"
        else:
            trace.spans[span.span_id], home.fates[other.span_id] = _merged(span, other), "dropped"
        return


def _are_twins(one: Span, other: Span) -> bool:
    if one.failed or other.failed or not (_contains(one, other) or _contains(other, one)):
        return False
    same_id = one.response_id is not None and one.response_id == other.response_id
    if one.trace_id != other.trace_id:
        return same_id and one.scope != other.scope and None in (one.parent_id, other.parent_id)
    if one.response_id and other.response_id:
        return same_id
    return one.scope != other.scope and one.input_tokens is not None and one.input_tokens == other.input_tokens


def _contains(outer: Span, inner: Span) -> bool:
    return outer.started_at - CLOCK_SLACK <= inner.started_at and inner.ended_at <= outer.ended_at + CLOCK_SLACK


def _merged(span: Span, other: Span) -> Span:
    """The larger of each count, as one report may leave cached tokens out."""
    merged = replace(span)
    for name in _COUNTS:
        if (theirs := getattr(other, name)) is not None:
            setattr(merged, name, max(theirs, getattr(span, name) or 0))
    for name in _FACTS:
        if getattr(span, name) is None:
            setattr(merged, name, getattr(other, name))
    return merged


def count_model_call(visit: Visit, span: Span) -> None:
    """Raises NotYet."""
    trace = visit.trace
    if span.kind == "usage" or (span.input_tokens is None and not span.failed):
        wait_unless(visit.descendants_in(span))
    if span.parent_id is None or (span.cached_tokens is None and not span.whole):
        # A twin may be on its way: in another trace, or with the cached tokens that this report lacks.
        wait_unless(visit.brief_wait_over(span.arrived))
    call = _own_share(trace, span)
    if call is not None:
        call = _with_wrappers(trace, call)
    if call is None:
        return
    agent = agent_of(visit, call)
    usage = {name: getattr(call, name) for name in (*_COUNTS, "model", "provider", "cost_usd", "ttft_ms")}
    labels = {"parent_id": turn_id(visit, call), "prompt_version": call.prompt_version}
    callers = put_span(visit, call, "llm_call", agent, **usage, **labels).callers
    callers.pop(agent, None)
    remember(callers, agent, None)


def _inner_calls(trace: Trace, span: Span, stop_at: tuple[str, ...]) -> list[Span]:
    """The calls beneath a span, without those that only wrap others."""
    inner = [
        other
        for other in trace.beneath(span, stop_at)
        if other.kind in CALL_KINDS and trace.fates.get(other.span_id) != "dropped"
    ]
    return [other for other in inner if trace.fates.get(other.span_id) or other.span_id not in trace.children]


def _own_share(trace: Trace, span: Span) -> Span | None:
    """What the span reports beyond the calls beneath it. None if they account for it."""
    if span.span_id not in trace.children:
        return span
    inner = _inner_calls(trace, span, BOUNDARIES if span.kind == "llm" else ())
    if span.input_tokens is None:
        return None if inner else span
    inner = [other for other in inner if not other.failed]
    if not inner:
        return span
    rest = {name: (getattr(span, name) or 0) - sum(getattr(other, name) or 0 for other in inner) for name in _COUNTS}
    borrowed = len(inner) == 1 and inner[0].input_tokens is None
    # Two reports of one call can differ on input, by the cached tokens, but not on output.
    if borrowed or (
        rest["output_tokens"] <= 0 and (span.kind == "llm" or rest["input_tokens"] <= 0 or len(inner) == 1)
    ):
        return None
    share = replace(span, cost_usd=None)
    for name, tokens in rest.items():
        setattr(share, name, None if getattr(span, name) is None else max(tokens, 0))
    return share


def _with_wrappers(trace: Trace, call: Span) -> Span | None:
    """The call with what its wrappers add. None if one of them came first and was counted in its place."""
    for outer in trace.ancestors(call):
        if outer.kind in BOUNDARIES:
            break
        if outer.kind in CALL_KINDS and not call.failed:
            if trace.fates.get(outer.span_id) == "counted":
                return None
            alone = sum(not other.failed for other in _inner_calls(trace, outer, BOUNDARIES)) <= 1
            if alone and (call.output_tokens is None or outer.output_tokens in (None, call.output_tokens)):
                call = _merged(call, outer)
    return call
