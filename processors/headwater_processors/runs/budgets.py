"""`budget_exceeded`: cost, steps or time past the goal's limit or the rules', whichever is lower."""

from typing import Final

from headwater_processors.runs.judge import Judge
from headwater_processors.runs.state import Goal, Run, Wait
from headwater_schemas.durations import format_duration
from headwater_schemas.event import Event
from headwater_schemas.rules.runs import RunRules
from headwater_schemas.times import iso

_CODE: Final = "budget_exceeded"
# Ten calls of $0.10 spend a budget of $1, and do not pass it.
_ROUNDING_USD = 1e-9


def check_spending(run: Run, rules: RunRules, judge: Judge) -> None:
    goal, agents = run.goal or Goal(), run.summary.agents
    budget = _lower(goal.budget_usd, rules.max_cost_usd)
    cost = sum(figures.cost_usd or 0.0 for figures in agents.values())
    if budget is not None and cost > budget + _ROUNDING_USD:
        agent = max(agents, key=lambda name: agents[name].cost_usd or 0.0)
        detail = f"The run has cost ${cost:,.6g}, over its budget of ${budget:,.6g}. {agent} spent the most."
        data = {"kind": "cost", "value": round(cost, 9), "limit": budget}
        judge.report(run, _CODE, "cost", agent, detail, data, cost)
    else:
        judge.clear(run, _CODE, "cost", "The budget was raised.")
    most, steps = _lower(goal.max_steps, rules.max_steps), run.summary.turns
    if most is not None and steps > most:
        agent = max(agents, key=lambda name: agents[name].turns)
        detail = f"The run has taken {steps:,} steps, over its limit of {most:,}. {agent} took the most."
        judge.report(run, _CODE, "steps", agent, detail, {"kind": "steps", "value": steps, "limit": most}, steps)
    else:
        judge.clear(run, _CODE, "steps", "The limit was raised.")


def set_deadline(run: Run, event: Event, deadline: float, judge: Judge) -> None:
    """The deadline is on the clock of the event's sender, so the timer runs for what was left by that clock."""
    started = run.summary.started_at
    longest = judge.rules(run).max_duration
    due = deadline + (run.offsets or {}).get(event.agent, 0.0) if event.deadline is not None else deadline
    if longest is not None:
        due = min(due, started + longest)
    if run.deadline and run.deadline.due_ts == due:
        return
    if due > event.ts:
        judge.clear(run, _CODE, "time", "The deadline was moved.")
    run.deadline = Wait(_CODE, run.summary.agent, started, due, event.arrived + max(0.0, due - event.ts))
    run.watch_ts = min(run.watch_ts, due)


def report_deadline(run: Run, wait: Wait, judge: Judge) -> None:
    allowed = max(0.0, wait.due_ts - wait.since_ts)
    deadline = iso(max(0.0, wait.due_ts))
    detail = f"The run was still going at its deadline, {deadline}, {format_duration(allowed)} after its start."
    judge.report(run, _CODE, "time", wait.agent, detail, {"kind": "time", "deadline": deadline, "limit": allowed})


def _lower(first: float | None, second: float | None) -> float | None:
    return min((limit for limit in (first, second) if limit is not None), default=None)
