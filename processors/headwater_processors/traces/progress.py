"""Move a trace on: put out what has become certain, and end its run once nothing more can come."""

import heapq
import re
from dataclasses import replace
from typing import Any

from headwater_processors.traces.attribution import duration_ms, put, resume, take_labels
from headwater_processors.traces.handoffs import infer_handoffs
from headwater_processors.traces.joining import MAX_RUN_TRACES, join_run, paused_before
from headwater_processors.traces.model_calls import count_model_call
from headwater_processors.traces.notes import NOTE_KINDS, count_note, count_score
from headwater_processors.traces.reports import CALL_KINDS
from headwater_processors.traces.state import Project, Run, Trace
from headwater_processors.traces.tool_calls import TOOL_KINDS, count_tool, report_requests
from headwater_processors.traces.turns import count_pause, count_turn
from headwater_processors.traces.waiting import NotYet, Visit, wait_unless
from headwater_schemas.span import Span

# How long a run whose end no span marks must be idle: its caller is not traced, or its team's bus is not.
UNMARKED_END = 300.0
_TURN_LIMIT = re.compile(r"max(imum)?.?(number.of.)?(turns|steps|iterations)|recursion.?limit|GraphRecursion", re.I)


def advance(visit: Visit) -> bool:
    """Returns whether something is still waiting for time to pass."""
    try:
        _count_pending(visit)
        return _advance_run(visit)
    except NotYet:
        return True


def _count_pending(visit: Visit) -> None:
    """In order of ending, so one span that must wait holds back the rest of its trace."""
    trace = visit.trace
    while trace.pending:
        span = trace.spans[trace.pending[0][1]]
        if span.span_id not in trace.fates:
            if span.kind in CALL_KINDS:
                count_model_call(visit, span)
            elif span.kind == "agent":
                count_turn(visit, span)
            elif span.kind == "note":
                count_note(visit, span)
            elif span.kind == "score":
                count_score(visit, span)
            elif span.kind in TOOL_KINDS and not span.paused:
                # A paused tool runs again after the pause, and counts then.
                count_tool(visit, span)
        if span.paused:
            count_pause(visit, span)
        heapq.heappop(trace.pending)


def _advance_run(visit: Visit) -> bool:
    project, trace = visit.project, visit.trace
    if trace.run_id is None and trace.root and not trace.root.link:
        wait_unless(visit.descendants_in(trace.root))
        _count_late_turns(visit, trace)
        if paused_before(project, trace):
            join_run(visit, trace.last_arrived)
    run = project.runs.get(trace.run_id or "")
    if run is None:
        return False
    if run.first_agent and not run.ended and trace.id == run.traces[-1]:
        members = _members(project, run)
        if _is_over(visit, members):
            _end(visit, run, members)
        elif _may_end_by_waiting(members):
            _infer_old_turns(visit, run)
            return True
    return _infer_old_turns(visit, run)


def _infer_old_turns(visit: Visit, run: Run) -> bool:
    """A turn that ends later can change who came before this one, so this is slow to decide."""
    if run.ended:
        wait_unless(visit.rest_until_stragglers_in(visit.trace.last_arrived))
        _count_late_turns(visit, visit.trace)
    waiting = [turn for turn in run.turns if turn.inside is None]
    if not waiting:
        return False
    due = [turn for turn in waiting if run.ended or visit.long_wait_over(turn.arrived)]
    infer_handoffs(visit, run, due)
    return len(due) < len(waiting)


def _count_late_turns(visit: Visit, trace: Trace) -> None:
    """An agent's span that seemed empty may have come before its children, or may have no traced calls."""
    last_look = replace(visit, trace=trace, final=True)
    for span in trace.spans.values():
        if span.kind == "agent" and span.span_id not in trace.fates:
            count_turn(last_look, span)


def _members(project: Project, run: Run) -> list[Trace]:
    """The run's traces, and those that follow them by links without having given an event."""
    members = [project.traces[trace_id] for trace_id in run.traces]
    known = set(run.traces)
    for member in members:
        for trace_id in member.followers:
            if trace_id not in known and len(known) < MAX_RUN_TRACES:
                known.add(trace_id)
                if (follower := project.traces.get(trace_id)) and follower.run_id is None:
                    members.append(follower)
    return members


def _awaits_person(members: list[Trace]) -> bool:
    return bool(max(members, key=lambda member: member.started_at).pauses)


def _has_ended(trace: Trace) -> bool:
    """Whether its root has come, or else all its spans hang from ones that another process called."""
    if trace.root is not None:
        return True
    tops = [span for span in trace.spans.values() if span.parent_id not in trace.spans and span.kind not in NOTE_KINDS]
    return bool(tops) and all(span.remote_parent for span in tops)


def _may_end_by_waiting(members: list[Trace]) -> bool:
    return not _awaits_person(members) and any(map(_has_ended, members))


def _is_over(visit: Visit, members: list[Trace]) -> bool:
    if _awaits_person(members) or not all(_has_ended(member) and not member.pending for member in members):
        return False
    arrived = max(member.last_arrived for member in members)
    root = members[0].root
    if any(member.root is None or (member.team and not member.messages and member.root.agent) for member in members):
        return visit.final or visit.now >= arrived + UNMARKED_END
    if not all(all(member.messages.values()) for member in members):
        # A message that nobody has finished with: some agent is at work on it.
        return False
    if not visit.from_file and not all(member.children.keys() <= member.spans.keys() for member in members):
        return visit.long_wait_over(arrived)
    if len(members) == 1 and root and root.whole:
        return visit.brief_wait_over(arrived)
    return visit.rest_until_stragglers_in(arrived) if len(members) == 1 else visit.stragglers_in(arrived)


def _end(visit: Visit, run: Run, members: list[Trace]) -> None:
    for member in members:
        if member.run_id:
            _count_late_turns(visit, member)
        if member.root:
            take_labels(run, member, member.root)
    report_requests(visit, run)
    infer_handoffs(visit, run, [turn for turn in run.turns if turn.inside is None])
    last = max(members, key=lambda member: member.ended_at)
    resume(visit, run, last.started_at)
    # Some frameworks mark only the agent that failed, not the root.
    failure = next((span for span in (last.root, run.last_turn) if span and span.failed), None)
    put(
        visit,
        run,
        "run_end",
        run.first_agent or "",
        last.ended_at,
        f"{run.traces[0]}:end",
        span_id=last.root.span_id if last.root and last.root.span_id not in last.fates else None,
        duration_ms=duration_ms(min(member.started_at for member in members), last.ended_at),
        **_outcome(run, failure),
    )
    run.ended = True


def _outcome(run: Run, failure: Span | None) -> dict[str, Any]:
    if failure is None and run.cut_off:
        return {"status": "error", "reason": "token_limit", "error_class": "limit"}
    if failure is None:
        return {"status": "ok", "reason": "completed"}
    reason = "max_turns" if _TURN_LIMIT.search(f"{failure.error_class} {failure.detail}") else "error"
    return {"status": "error", "reason": reason, "error_class": failure.error_class, "detail": failure.detail}
