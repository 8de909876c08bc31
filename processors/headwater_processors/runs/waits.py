"""Whatever a run is waiting for: an answer to a handoff, a person's decision, its own deadline.

A wait is overdue when its timer runs out, or when an event of the run shows that its time has passed. The second
is what gives a backlog or a backfill the same verdicts as a live run.
"""

import math
from typing import Final

from headwater_processors.runs import approvals, budgets, handoffs
from headwater_processors.runs.judge import Judge
from headwater_processors.runs.state import Run, Wait
from headwater_schemas.event import Event

# An event dated further ahead of its arrival has a wrong clock, and proves nothing about the time.
_AHEAD_SECONDS: Final = 60
_REPORTS: Final = {
    "handoff_unanswered": handoffs.report_unanswered,
    "approval_overdue": approvals.report_overdue,
    "budget_exceeded": budgets.report_deadline,
}


def _running(run: Run) -> list[Wait]:
    if run.end:
        return []
    waits = [each[0] for each in run.awaited.values() if not each[0].overdue] if run.awaited else []
    if run.approvals:
        waits += [wait for wait in run.approvals.pending if not wait.overdue]
    if run.deadline and not run.deadline.overdue:
        waits.append(run.deadline)
    return waits


def _report(run: Run, wait: Wait, judge: Judge) -> None:
    wait.overdue = True
    now, judge.at = judge.at, min(judge.at, wait.due_at)
    _REPORTS[wait.code](run, wait, judge)
    judge.at = now


def check_by_event(run: Run, event: Event, judge: Judge) -> None:
    """For an event later than `run.watch_ts`, before it is applied."""
    if event.ts > event.arrived + _AHEAD_SECONDS:
        return
    run.watch_ts = math.inf
    for wait in _running(run):
        if wait.due_ts < event.ts:
            _report(run, wait, judge)
        else:
            run.watch_ts = min(run.watch_ts, wait.due_ts)


def check_by_timer(run: Run, horizon: float, judge: Judge) -> float:
    """Report what was due by `horizon`, and return when the next wait is due."""
    soonest = math.inf
    for wait in _running(run):
        if wait.due_at > horizon:
            soonest = min(soonest, wait.due_at)
        # After an outage, the answer may be among the events that have only just arrived.
        elif not any(event.ts <= wait.due_ts for event in run.pending):
            _report(run, wait, judge)
    return soonest
