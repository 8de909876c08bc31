"""People in the loop: `approval_overdue` and `permission_blind_spot`."""

from headwater_processors.runs.judge import Judge
from headwater_processors.runs.state import Approvals, Run, Wait, clip, remember
from headwater_schemas.durations import format_duration
from headwater_schemas.event import Event

MAX_APPROVALS = 200
_ANY_TOOL = ""


def is_paused(run: Run) -> bool:
    """Whether the run waits for a person."""
    return bool(run.approvals and run.approvals.pending)


def on_approval(run: Run, event: Event, judge: Judge) -> None:
    if event.decision is None:
        return
    approvals = run.approvals = run.approvals or Approvals()
    name = event.id and clip(event.id, 256)
    if event.decision == "requested":
        _request(run, approvals, event, name, judge)
        return
    request = _request_for(approvals, name, event.tool)
    if request:
        approvals.pending.remove(request)
        judge.clear(run, "approval_overdue", _subject(request), f"The request was {event.decision}.")
    else:
        run.summary.interventions += 1
    if name:
        remember(approvals.decided_ts, name, event.ts, MAX_APPROVALS)
    tool = event.tool or (request.tool if request else None) or _ANY_TOOL
    if event.decision == "granted":
        grants = approvals.grants.get(tool, {})
        remember(grants, name or "", False, MAX_APPROVALS)
        remember(approvals.grants, tool, grants, MAX_APPROVALS)
    else:
        _deny(approvals, name or "", tool)


def check_permission(run: Run, event: Event, judge: Judge) -> None:
    """For a high-impact call."""
    if event.permission == "allowed":
        return
    by_tool = run.approvals.grants if run.approvals else {}
    if grants := by_tool.get(event.tool or _ANY_TOOL) or by_tool.get(_ANY_TOOL):
        if unused := [name for name, used in grants.items() if not used]:
            grants[unused[0]] = True
        return
    why = "though permission was denied" if event.permission else "with no permission and no granted approval"
    detail = f"{event.agent} made a high-impact call to {event.tool or 'a tool'} {why}."
    data = {"tool": event.tool, "permission": event.permission}
    judge.report(run, "permission_blind_spot", event.tool or "", event.agent, detail, data)


def report_overdue(run: Run, wait: Wait, judge: Judge) -> None:
    limit = round(wait.due_ts - wait.since_ts)
    what = f" of {wait.tool}" if wait.tool else ""
    detail = f"{wait.agent} asked for approval{what}, and had no decision after {format_duration(limit)}."
    data = {"approval": wait.name, "tool": wait.tool, "limit_s": limit}
    judge.report(run, "approval_overdue", _subject(wait), wait.agent, detail, data)


def _request(run: Run, approvals: Approvals, event: Event, name: str | None, judge: Judge) -> None:
    if name and (approvals.decided_ts.get(name, -1.0) >= event.ts or any(w.name == name for w in approvals.pending)):
        return
    run.summary.interventions += 1
    if len(approvals.pending) < MAX_APPROVALS:
        limit = judge.tool_rules(run, event).approval_overdue
        wait = Wait(
            "approval_overdue", event.agent, event.ts, event.ts + limit, event.arrived + limit, name, event.tool
        )
        approvals.pending.append(wait)
        run.watch_ts = min(run.watch_ts, wait.due_ts)


def _request_for(approvals: Approvals, name: str | None, tool: str | None) -> Wait | None:
    """The request with this id. Where either side has no id, the oldest that could be about the same tool."""
    same = [wait for wait in approvals.pending if name and wait.name == name] or [
        wait
        for wait in approvals.pending
        if not (name and wait.name) and (not (tool and wait.tool) or wait.tool == tool)
    ]
    return same[0] if same else None


def _deny(approvals: Approvals, name: str, tool: str) -> None:
    """A denial withdraws the grant with its id, and the tool's grants that calls have used already."""
    for granted, grants in approvals.grants.items():
        for other, used in list(grants.items()):
            if (other == name and (name or granted == tool)) or (used and granted == tool):
                del grants[other]


def _subject(wait: Wait) -> str:
    return wait.name or f"{wait.tool}@{wait.since_ts}"
