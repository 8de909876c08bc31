"""Applying a run's events, in order of their own times, to its figures and failure modes."""

from collections.abc import Callable
from typing import Final

from headwater_processors.runs import approvals, budgets, ending, goals, handoffs, labels, memory, plans, tools, waits
from headwater_processors.runs.figures import add_llm_call, add_step, add_tool_call, limit_sums, new_figures
from headwater_processors.runs.graph import covered_ms
from headwater_processors.runs.judge import Judge
from headwater_processors.runs.state import Run
from headwater_processors.runs.verification import on_verification
from headwater_schemas.event import Event
from headwater_schemas.flags import flags_of
from headwater_schemas.limits import MAX_NUMBER
from headwater_schemas.run import AgentFigures, Turn

MAX_TURNS: Final = 500
# No sum of this many numbers, and of one more batch, passes 64 bits.
_SAFE_EVENTS: Final = 4000
_WORK: Final = frozenset({"llm_call", "tool_call", "step"})
_HANDLERS: Final[dict[str, Callable[[Run, Event, Judge], None]]] = {
    "run_start": ending.on_run_start,
    "run_end": ending.on_run_end,
    "handoff": handoffs.on_handoff,
    "goal": goals.on_goal,
    "plan": plans.on_plan,
    "memory": memory.on_memory,
    "verification": on_verification,
    "recovery": tools.on_recovery,
    "approval": approvals.on_approval,
    "checkpoint": lambda run, event, judge: None,
}


def fold(run: Run, events: list[Event], judge: Judge) -> None:
    """`events` is sorted by `ts`, and not empty."""
    summary, first, last = run.summary, events[0], events[-1]
    if not summary.events:
        summary.agent = first.agent
        summary.listed_at = summary.started_at = summary.ended_at = first.ts
    rules = judge.thresholds(summary.project, summary.agent)
    if rules.max_duration is not None and run.deadline is None:
        budgets.set_deadline(run, first, summary.started_at + rules.max_duration, judge)
    if run.causes:
        judge.clear(run, "run_abandoned", None, "The run sent another event.")
    if last.ts >= summary.ended_at:
        summary.ended_at, run.last_agent = last.ts, last.agent
    summary.events += len(events)

    if run.end and run.end_judged:
        stragglers = [event for event in events if event.ts < run.end.ts]
        judge.muted = True
        _apply(run, stragglers, judge)
        judge.muted = False
        events = events[len(stragglers) :]
    _apply(run, events, judge)

    if run.goal or rules.max_cost_usd is not None or rules.max_steps is not None:
        budgets.check_spending(run, rules, judge)
    if summary.events > _SAFE_EVENTS:
        for figures in summary.agents.values():
            limit_sums(figures)
        for handoff in run.handoffs.values():
            handoff.payload_tokens = handoff.payload_tokens and min(handoff.payload_tokens, MAX_NUMBER)


def _apply(run: Run, events: list[Event], judge: Judge) -> None:
    summary, awaited = run.summary, run.awaited
    started_at, known = summary.started_at, labels.labels_of(summary)
    for event in events:
        kind, agent, ts = event.type, event.agent, event.ts
        if ts > run.watch_ts:
            waits.check_by_event(run, event, judge)
        duration_ms = event.duration_ms
        began = ts if duration_ms is None else ts - duration_ms / 1000.0
        if began < started_at:
            summary.started_at = started_at = began = max(began, 0.0)
        elif began < 0.0:
            began = 0.0
        if (given := labels.labels_of(event)) != known:
            known = given
            labels.add_labels(summary, given)
        if awaited and agent in awaited:
            handoffs.on_answer(run, event, began, judge)
        if kind in _WORK:
            _work(run, event, kind, agent, began, ts, judge)
        elif handler := _HANDLERS.get(kind):
            run.owes_end = True
            handler(run, event, judge)
        else:
            ending.on_stream_event(run, event)


def _work(run: Run, event: Event, kind: str, agent: str, began: float, ts: float, judge: Judge) -> None:
    agents = run.summary.agents
    figures = agents.get(agent)
    if figures is None:
        run.owes_end = True
        figures = new_figures(agents, agent, began, ts)
    if began < figures.started_at:
        figures.started_at = began
    if ts > figures.ended_at:
        figures.ended_at = ts
    for flag in flags_of(event):
        labels.add_flag(run.summary, figures, flag)
    if event.status == "error":
        labels.note_fault(run, event)
    elif run.fault is not None:
        labels.note_progress(run, run.fault, event)
    if kind == "step":
        add_step(figures, event)
        _step(run, event, began, judge)
        return
    if kind == "llm_call":
        add_llm_call(figures, event)
    else:
        add_tool_call(figures, event)
        _tool_call(run, event, figures, began, judge)
    if not figures.turns:
        stretches = run.stretches
        if stretches and stretches[-1].agent == agent:
            stretches[-1].ended_at = figures.ended_at
        elif len(stretches) < MAX_TURNS:
            stretches.append(Turn(agent, began, ts, None, event.parent_id))


def _step(run: Run, event: Event, began: float, judge: Judge) -> None:
    summary = run.summary
    summary.turns += 1
    agent, stretches, graph, parent_id = event.agent, run.stretches, summary.graph, event.parent_id
    if stretches and stretches[-1].agent == agent:
        stretches.pop()
    # Enclosing turns end last, so room is kept for them: without them, their own time could not be told.
    encloses = run.parents is not None and event.span_id in run.parents
    if len(graph) < (2 * MAX_TURNS if encloses else MAX_TURNS):
        graph.append(Turn(agent, began, event.ts, event.span_id, parent_id, event.status == "error"))
        if parent_id:
            run.parents = run.parents or {}
            run.parents.setdefault(parent_id, None)
    else:
        summary.truncated = True
    if event.task:
        plans.on_task(run, event, event.task, began, judge)
    if event.alignment is not None or event.summary:
        goals.on_step(run, event, judge)


def _tool_call(run: Run, event: Event, figures: AgentFigures, began: float, judge: Judge) -> None:
    tools.on_tool_call(run, event, figures, began, judge)
    if event.impact == "high":
        approvals.check_permission(run, event, judge)
    if run.parents and event.span_id and event.span_id in run.parents:
        # The tool was another agent, whose time is its own.
        run.parents[event.span_id] = event.parent_id
        if figures.tool_ms:
            inside = [turn for turn in run.summary.graph if turn.parent_id == event.span_id]
            figures.tool_ms = max(0.0, figures.tool_ms - covered_ms(began, event.ts, inside))
