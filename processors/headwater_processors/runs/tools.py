"""Tool calls that go wrong: `retry_loop`, `repeated_action` and `hidden_tool_failure`."""

from typing import Final

from headwater_processors.runs.judge import Judge
from headwater_processors.runs.state import Call, Ending, Failure, Run, clip, digest, remember
from headwater_schemas.event import Event
from headwater_schemas.run import AgentFigures

MAX_CALLS: Final = 1000
MAX_RESULTS: Final = 8
MAX_FAILED_TOOLS: Final = 100
UNNAMED: Final = "(unnamed)"


def note_failure(run: Run, event: Event) -> None:
    if run.failed_tools is None:
        run.failed_tools = {}
    what = event.error_class or event.detail
    failure = Failure(event.ts, event.agent, what and clip(what), event.tool)
    remember(run.failed_tools, event.tool or UNNAMED, failure, MAX_FAILED_TOOLS)


def note_success(failed_tools: dict[str, Failure], event: Event) -> None:
    tool = event.tool or UNNAMED
    if tool in failed_tools and failed_tools[tool].ts <= event.ts:
        del failed_tools[tool]


def on_recovery(run: Run, event: Event, judge: Judge) -> None:
    run.summary.recoveries += 1
    run.summary.interventions += event.strategy == "escalate"
    if run.failed_tools:
        run.failed_tools = {tool: failure for tool, failure in run.failed_tools.items() if failure.ts > event.ts}


def compare_call(run: Run, event: Event, figures: AgentFigures, judge: Judge) -> None:
    """For a call that names its tool and has an `args_hash`."""
    if run.calls is None:
        run.calls = {}
    key = digest(f"{event.tool}\0{event.args_hash}")
    call = run.calls.get(key) or Call()
    remember(run.calls, key, call, MAX_CALLS)
    if call.failures and event.attempt is None:
        figures.retries += 1
    if event.status == "error":
        _failed_again(run, event, judge, call, str(key))
    else:
        _succeeded(run, event, judge, call, str(key))


def _failed_again(run: Run, event: Event, judge: Judge, call: Call, subject: str) -> None:
    if event.ts < call.succeeded_ts:
        return
    call.failures += 1
    limit = judge.rules(run, event.agent).retry_loop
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
    limit = judge.rules(run, event.agent).repeated_action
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
        error = f" ({failure.what})" if failure.what else ""
        detail = f"The run ended ok, but {tool} failed for {failure.agent}{error}, with no later success or recovery."
        judge.report(run, "hidden_tool_failure", tool, failure.agent, detail, {"tool": tool, "error": failure.what})
