"""How a run starts and ends: its outcome, the verdicts on its claim of success, and `run_abandoned`."""

import re
from typing import Final

from headwater_processors.runs import approvals, plans, tools, verification
from headwater_processors.runs.figures import MAX_AGENTS
from headwater_processors.runs.judge import Judge
from headwater_processors.runs.labels import error_text, stopped_at
from headwater_processors.runs.state import Ending, Run, clip
from headwater_schemas.durations import format_duration
from headwater_schemas.event import Event

_UNIT: Final = r"(turn|step|iter|message|round|token)"
# Frameworks report a run that they cut short as if it had finished.
_CUT_SHORT: Final = re.compile(
    rf"max(imum)?[\W_]*(number of )?{_UNIT}|({_UNIT}[a-z]*|recursion|time|usage)[\W_]*limit|timeout of .* reached", re.I
)
_FAILED: Final = re.compile(r"\b(error|exception|fail(ed|ure)?|time[d ]*out|cancell?ed|abort(ed)?|crash(ed)?)\b", re.I)
_PAUSED: Final = re.compile(r"interrupt|pause|suspend|waiting|approval|input[\W_]required", re.I)


def on_run_start(run: Run, event: Event, judge: Judge) -> None:
    if run.end and event.ts > run.end.ts:
        run.end = None
        run.watch_ts = 0.0


def on_run_end(run: Run, event: Event, judge: Judge) -> None:
    summary, reason = run.summary, event.reason and clip(event.reason, 300)
    if run.end and event.ts < run.end.ts:
        return
    if event.score is not None:
        summary.score = event.score
    failed = event.status == "error"
    paused = cut_short = False
    if reason:
        paused = not failed and _PAUSED.search(reason) is not None
        cut_short = _CUT_SHORT.search(reason) is not None
        failed = failed or (event.status is None and (cut_short or _FAILED.search(reason) is not None))
    if paused and approvals.is_paused(run):
        return
    summary.reason = reason or (event.error_class and clip(event.error_class, 300))
    run.end = Ending(event.ts, event.arrived, event.agent, "ok", not (failed or paused))
    if failed or cut_short:
        run.end.outcome, run.end.error = "error", error_text(event)
    run.end_judged = False
    if run.causes:
        for code in ("handoff_unanswered", "approval_overdue"):
            judge.clear(run, code, None, "The run ended.")


def on_stream_event(run: Run, event: Event) -> None:
    """For an event that does not by itself make its run owe a `run_end`."""
    if event.type in ("start", "tokens", "tool_start"):
        if run.streams is None:
            run.streams = {}
        if len(run.streams) < MAX_AGENTS:
            run.streams[event.agent] = True
    elif event.type == "finish" or event.state == "complete":
        if run.streams:
            run.streams.pop(event.agent, None)
    elif event.type == "failed":
        run.liveness_failed = True


def judge_end(run: Run, end: Ending, judge: Judge) -> None:
    """Each `run_end` is judged once. What arrives after that can only clear a finding."""
    judge.muted, run.end_judged = run.end_judged, True
    if end.claims_success:
        if run.failed_tools is not None:
            tools.judge_end(run, end, judge)
        if run.summary.verifications or run.goal:
            verification.judge_end(run, end, judge)
        if run.plan:
            plans.judge_end(run, run.plan, judge)
    judge.muted = False


def settle_without_end(run: Run, quiet: float | None, judge: Judge) -> None:
    """Set the outcome of a run with no `run_end`, after `quiet` seconds or, with None, at the end of its file."""
    summary = run.summary
    if not (run.owes_end or run.streams):
        summary.outcome = "error" if run.liveness_failed else "ok"
        summary.reason = None
    elif quiet is None:
        summary.outcome, summary.reason = "unfinished", None
    elif approvals.is_paused(run):
        summary.outcome, summary.reason = "abandoned", f"no decision for {format_duration(quiet)}"
    else:
        summary.outcome, summary.reason = "abandoned", f"no event for {format_duration(quiet)}"
        agent = stopped_at(run)
        detail = f"The run has had no event for {format_duration(quiet)}, and no run_end. It stopped at {agent}."
        data = {"limit_s": float(quiet), "events": summary.events}
        judge.report(run, "run_abandoned", "", agent, detail, data)
