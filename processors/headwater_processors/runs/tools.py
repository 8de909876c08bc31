"""Tool calls that go wrong: `retry_loop`, `repeated_action` and `hidden_tool_failure`."""

from typing import Final

from headwater_processors.runs.handoffs import EMPTY_BYTES, ONE_SIDED
from headwater_processors.runs.judge import Judge
from headwater_processors.runs.state import Call, Ending, Failure, Run, clip, digest, remember
from headwater_schemas.event import Event
from headwater_schemas.run import AgentFigures

MAX_CALLS: Final = 1000
MAX_RESULTS: Final = 8
MAX_FAILED_TOOLS: Final = 100
UNNAMED: Final = "(unnamed)"
_ANY_TOOL: Final = "any"
# Calls that one model response asked for fail within moments of each other.
_TOGETHER_SECONDS: Final = 0.005


def on_tool_call(run: Run, event: Event, figures: AgentFigures, began: float, judge: Judge) -> None:
    is_news = True
    if event.args_hash and event.tool and not _is_withheld(event):
        is_news = _compare_call(run, event, figures, judge)
    if event.status == "error":
        _note_failure(run, event, began, judge)
        return
    if run.failure_streak:
        run.failure_streak = 0
        judge.clear(run, "retry_loop", _ANY_TOOL, "A call succeeded.")
    if run.failed_tools:
        _note_success(run, run.failed_tools, event, judge)
    if is_news and run.loops and run.loops.refrains:
        run.loops.refrains = {}
        judge.clear(run, "handoff_loop", ONE_SIDED, "A tool gave something new.")


def _is_withheld(event: Event) -> bool:
    """With content off, some frameworks write one placeholder, such as `{}`, for every argument and result."""
    if event.result_hash is None and event.status != "error":
        return event.args_bytes is not None and event.args_bytes <= EMPTY_BYTES
    return event.args_hash == event.result_hash


def _note_failure(run: Run, event: Event, began: float, judge: Judge) -> None:
    """An agent that changes its arguments, or invents another tool, each time is in a loop too."""
    if run.failed_tools is None:
        run.failed_tools = {}
    tool, what = event.tool or UNNAMED, event.error_class or event.detail
    failure = Failure(event.ts, event.agent, what and clip(what), event.tool)
    if earlier := run.failed_tools.get(tool):
        failure.count = earlier.count + _is_after(began, earlier.ts, event)
    remember(run.failed_tools, tool, failure, MAX_FAILED_TOOLS)
    run.failure_streak += _is_after(began, run.failed_ts, event)
    run.failed_ts = max(run.failed_ts, event.ts)
    limit, error = judge.tool_rules(run, event).failing_tool, f" ({failure.what})" if failure.what else ""
    causes = (run.causes or {}).get("retry_loop", {})
    if failure.count >= limit:
        subject, count, called = f"tool/{tool}", failure.count, tool
        is_known = any(cause.data["tool"] == event.tool for cause in causes.values())
    elif run.failure_streak >= 2 * limit:
        subject, count, called, is_known = _ANY_TOOL, run.failure_streak, f"tools, lately {tool},", bool(causes)
    else:
        return
    if subject in causes or not is_known:
        detail = f"{event.agent} called {called} {count} times in a row, and each call failed{error}."
        data = {"tool": event.tool, "count": count, "limit": limit, "error": failure.what}
        judge.report(run, "retry_loop", subject, event.agent, detail, data, count)


def _is_after(began: float, failed_ts: float, event: Event) -> int:
    """1 if the call was made in knowledge of that failure, and 0 if beside it."""
    return 1 if began >= failed_ts and event.ts > failed_ts + _TOGETHER_SECONDS else 0


def _note_success(run: Run, failed_tools: dict[str, Failure], event: Event, judge: Judge) -> None:
    tool = event.tool or UNNAMED
    if tool in failed_tools and failed_tools[tool].ts <= event.ts:
        del failed_tools[tool]
        judge.clear(run, "retry_loop", f"tool/{tool}", "The tool worked.")


def on_recovery(run: Run, event: Event, judge: Judge) -> None:
    run.summary.recoveries += 1
    run.summary.interventions += event.strategy == "escalate"
    if run.failed_tools:
        run.failed_tools = {tool: failure for tool, failure in run.failed_tools.items() if failure.ts > event.ts}


def _compare_call(run: Run, event: Event, figures: AgentFigures, judge: Judge) -> bool:
    """For a call that names its tool and has an `args_hash`. Returns whether it gave something new."""
    if run.calls is None:
        run.calls = {}
    key = digest(f"{event.tool}\0{event.args_hash}")
    call = run.calls.get(key) or Call()
    remember(run.calls, key, call, MAX_CALLS)
    if call.failures and event.attempt is None:
        figures.retries += 1
    if event.status == "error":
        _failed_again(run, event, judge, call, str(key))
        return False
    repeated = run.summary.repeated_calls
    _succeeded(run, event, judge, call, str(key))
    return run.summary.repeated_calls == repeated


def _failed_again(run: Run, event: Event, judge: Judge, call: Call, subject: str) -> None:
    if event.ts < call.succeeded_ts:
        return
    call.failures += 1
    limit = judge.tool_rules(run, event).retry_loop
    if call.failures >= limit:
        error = clip(event.error_class or event.detail or "") or None
        detail = f"{event.agent} called {event.tool} with the same arguments {call.failures} times, and each failed"
        data = {"tool": event.tool, "count": call.failures, "limit": limit, "error": error}
        detail += f" ({error})." if error else "."
        judge.report(run, "retry_loop", subject, event.agent, detail, data, call.failures)


def _succeeded(run: Run, event: Event, judge: Judge, call: Call, subject: str) -> None:
    call.succeeded_ts = max(call.succeeded_ts, event.ts)
    if call.failures:
        call.failures = 0
        judge.clear(run, "retry_loop", subject, "The call succeeded.")
    result = digest(event.result_hash) if event.result_hash else 0
    if not call.results:
        call.results[result] = 1
        return
    count = call.results.get(result, 0) + 1
    limit = judge.tool_rules(run, event).repeated_action
    run.summary.repeated_calls += count > 1
    if count >= limit:
        outcome = "the same result" if result else "no result recorded"
        detail = f"{event.agent} called {event.tool} with the same arguments {count} times, with {outcome}."
        data = {"tool": event.tool, "count": count, "limit": limit}
        judge.report(run, "repeated_action", subject, event.agent, detail, data, count)
    elif result and max(call.results.values()) >= limit:
        call.results.clear()
        judge.clear(run, "repeated_action", subject, "The call gave a new result.")
    remember(call.results, result, count, MAX_RESULTS)


def judge_end(run: Run, end: Ending, judge: Judge) -> None:
    failed = {tool: failure for tool, failure in (run.failed_tools or {}).items() if failure.ts <= end.ts}
    if not failed:
        judge.clear(run, "hidden_tool_failure", None, "A late event shows that the failure was dealt with.")
    for tool, failure in failed.items():
        if not judge.thresholds(run.summary.project, failure.agent, tool).hidden_tool_failure:
            continue
        error = f" ({failure.what})" if failure.what else ""
        detail = f"The run ended ok, but {tool} failed for {failure.agent}{error}, with no later success or recovery."
        judge.report(run, "hidden_tool_failure", tool, failure.agent, detail, {"tool": tool, "error": failure.what})
