"""Each model call counts once, however many spans report it."""

from msgspec.structs import replace

from headwater_processors.traces.attribution import agent_of, open_run, put_span, turn_id
from headwater_processors.traces.reports import CALL_KINDS, COUNTS, call_fields, merged, with_notes
from headwater_processors.traces.state import Project, Trace, remember
from headwater_processors.traces.tool_calls import expect_requests, report_requests
from headwater_processors.traces.waiting import CLOCK_SLACK, Visit, wait_unless
from headwater_schemas.span import Span

# Work beneath one of these is other work, not another view of the same call.
BOUNDARIES = ("tool", "handoff", "agent")
_RECENT = 8
_PROBE_TOKENS = 16
# Local servers give short ids, which come round again.
_UNIQUE_ID = 24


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
        if fate == "dropped" or not _same_output(span, other) or not _are_twins(span, other):
            continue
        # The framework's span is the longer one, and the better placed.
        if fate or other.ended_at - other.started_at >= span.ended_at - span.started_at:
            home.spans[other.span_id], trace.fates[span.span_id] = merged(other, span), "dropped"
        else:
            trace.spans[span.span_id], home.fates[other.span_id] = merged(span, other), "dropped"
        return


def _same_output(one: Span, other: Span) -> bool:
    """One report may leave out the reasoning, or with the same response id, a compaction too."""
    if one.output_tokens == other.output_tokens:
        return True
    if one.output_tokens is None or other.output_tokens is None:
        return False
    if one.response_id is not None and one.response_id == other.response_id and one.scope != other.scope:
        return True
    return one.output_tokens - (one.reasoning_tokens or 0) == other.output_tokens - (other.reasoning_tokens or 0)


def _are_twins(one: Span, other: Span) -> bool:
    if one.failed or other.failed or not (_contains(one, other) or _contains(other, one)):
        return False
    same_id = one.response_id is not None and one.response_id == other.response_id
    if one.trace_id != other.trace_id:
        return same_id and one.scope != other.scope and None in (one.parent_id, other.parent_id)
    if (one.parent_id, one.started_at, one.ended_at) == (other.parent_id, other.started_at, other.ended_at):
        # A gateway that logs a request twice makes up an id each time.
        return same_id or (one.input_tokens is not None and one.input_tokens == other.input_tokens)
    if one.response_id and other.response_id:
        return same_id
    return one.scope != other.scope and one.input_tokens is not None and one.input_tokens == other.input_tokens


def _contains(outer: Span, inner: Span) -> bool:
    return outer.started_at - CLOCK_SLACK <= inner.started_at and inner.ended_at <= outer.ended_at + CLOCK_SLACK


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
    call = with_notes(trace, call)
    if call.flags is None and not call.failed:
        wait_unless(visit.logs_in(span.arrived))
    agent = agent_of(visit, call)
    run, parent_id = open_run(visit, call, agent), turn_id(visit, call)
    if (call := _unless_repeated(visit.project, call)) is None:
        trace.fates[span.span_id] = "dropped"
        return
    report_requests(visit, run, agent)
    put_span(visit, call, "llm_call", agent, parent_id=parent_id, **call_fields(call))
    if call.unknown_tools:
        expect_requests(run, call, agent, parent_id)
    # A limit of a token or so is a probe, which wants no answer.
    run.cut_off = {"truncated", "empty"}.issubset(call.flags or ()) and (call.output_tokens or 0) > _PROBE_TOKENS
    run.callers.pop(agent, None)
    remember(run.callers, agent, None)


def _unless_repeated(project: Project, call: Span) -> Span | None:
    """A response that was counted before came from a cache, or is a stored one that was fetched again."""
    if call.cache_hit or not call.output_tokens or len(response_id := call.response_id or "") < _UNIQUE_ID:
        return call
    tokens, took = (call.input_tokens or 0) + call.output_tokens, call.ended_at - call.started_at
    before = project.answers.get(response_id)
    if before is None or before[0] != tokens or before[1] > call.started_at:
        remember(project.answers, response_id, (tokens, call.ended_at, took))
        return call
    if response_id.startswith("resp_"):
        return None
    return replace(call, cache_hit=True, cost_usd=0.0) if took < before[2] / 2 else call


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
    rest = {name: (getattr(span, name) or 0) - sum(getattr(other, name) or 0 for other in inner) for name in COUNTS}
    borrowed = len(inner) == 1 and (inner[0].input_tokens is None or _same_output(span, inner[0]))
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
            if alone and (None in (call.output_tokens, outer.output_tokens) or _same_output(call, outer)):
                call = merged(call, outer)
    return call
