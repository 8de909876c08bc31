"""One call, turn or end of a run, as counts. A failure is put down once, to the deepest thing that failed."""

import math
from typing import Final

from headwater_processors.activity.state import Failure, Run, Target
from headwater_processors.activity.windows import Windows, add_duration, add_point
from headwater_schemas.activity import NEGLIGIBLE_MS, Counts
from headwater_schemas.event import Event
from headwater_schemas.flags import flags_of

# How long a failed call waits for a retry that works, unless its run or turn ends first.
RETRY_SECONDS: Final = 30.0
MAX_TARGETS: Final = 64
MAX_AGENTS: Final = 12
MAX_ERROR_LENGTH: Final = 160
# A run's later calls to one target say less than its first. After this long they count afresh.
_WEIGH_AFRESH: Final = 60.0
# An answer takes as long to begin as this many tokens take to write.
_TOKENS_TO_BEGIN: Final = 20.0
_NEGLIGIBLE_MS: Final = NEGLIGIBLE_MS
_REFUSALS: Final = frozenset({"auth", "quota"})
# The caller hung up, which says nothing of what it called.
_NOT_FAILURES: Final = frozenset({"cancelled", "canceled", "CancelledError", "GeneratorExit", "KeyboardInterrupt"})


def error_of(event: Event) -> str:
    kind, detail = event.error_class or "", event.detail or event.reason or ""
    is_named = not kind or (event.type == "llm_call" and kind.islower()) or kind in detail
    text = (detail or kind) if is_named or not detail else f"{kind}: {detail}"
    return text[:MAX_ERROR_LENGTH]


def take_call(run: Run, event: Event, windows: Windows) -> bool:
    """Returns whether it failed, and now waits for a retry."""
    is_model = event.type == "llm_call"
    if is_model:
        target = "model", event.agent, event.provider or "", event.model or ""
    else:
        target = "tool", event.agent, "", event.tool or ""
    usd = event.cost_usd
    if is_model and usd:
        windows.add_spend(run, usd)
    if event.status == "error":
        return event.error_class not in _NOT_FAILURES and _await_retry(run, event, target)
    run.stopped_by = None if is_model or run.stopped_by == target else run.stopped_by
    counts = windows.counts(run, target)
    counts.calls += 1
    if run.failures:
        counts.retried_calls += _forgive(run.failures, target, event.ts)
    earlier = _count_run(run, target, counts, event.arrived)
    _add_flags(run, event, target, counts, windows)
    # No tenant is blamed for a level, so theirs are summed together, in far fewer rows.
    counts = windows.counts(run, target, of_tenant=False) if run.tenant else counts
    duration_ms = event.duration_ms
    if duration_ms is not None and not event.cache_hit:
        add_duration(counts, duration_ms / 1000.0)
        size = math.log(float(event.output_tokens or 0) + _TOKENS_TO_BEGIN) if is_model else 0.0
        counts.time = add_point(counts.time, 1.0 / (earlier + 1) ** 2, math.log(duration_ms + _NEGLIGIBLE_MS), size)
    given, cached = event.input_tokens, event.cached_tokens
    if is_model and given and cached is not None:
        # A conversation's first call finds little in the cache, so its later ones must have a say.
        counts.uncached = add_point(counts.uncached, 1.0 / (earlier + 1), max(0.0, 1.0 - cached / given), 0.0)
    return False


def take_turn(run: Run, event: Event, windows: Windows) -> None:
    if event.status == "error" and event.error_class not in _NOT_FAILURES:
        run.failed_turn = run.failed_turn or (event.agent, error_of(event))
        confirm_failures(run, math.inf, event.arrived, windows, event.agent)
    # A turn's flags are set against all of its agent's turns, so each is counted.
    target = "turn", event.agent, "", ""
    counts = windows.counts(run, target)
    _count_run(run, target, counts, event.arrived)
    if event.flags:
        _add_flags(run, event, target, counts, windows)


def take_end(run: Run, event: Event, windows: Windows) -> None:
    confirm_failures(run, math.inf, event.arrived, windows)
    failed = event.status == "error" and event.error_class not in _NOT_FAILURES
    if failed and run.stopped_by:
        windows.counts(run, run.stopped_by).failed_runs += 1
        return
    blamed, error = run.failed_turn if failed and run.failed_turn else ("", error_of(event) if failed else "")
    agents = list(dict.fromkeys([target[1] for target in run.calls]))[:MAX_AGENTS]
    for agent in ["", *agents]:
        target = "run", agent, "", "" if agent else run.task_type
        counts = windows.counts(run, target, "" if agent else blamed)
        counts.runs += 1
        if failed and agent in ("", blamed):
            run.wrong = None
            windows.note_wrong(run, target, counts, "failed", error)
            windows.hurry(event.arrived)
            counts.failed += 1
            counts.failed_runs += 1
        elif run.usd and not agent:
            counts = windows.counts(run, target, of_tenant=False)
            counts.cost = add_point(counts.cost, 1.0, math.log(run.usd), 0.0)
    if run.usd:
        windows.add_run_cost(run)


def confirm_failures(run: Run, due_by: float, at: float, windows: Windows, agent: str | None = None) -> float:
    """Count the failed calls whose time for a retry is up. Returns when the next one's is."""
    next_due = math.inf
    for target, failure in list(run.failures.items()) if run.failures else []:
        if failure.due > due_by or (agent is not None and target[1] != agent):
            next_due = min(next_due, failure.due)
            continue
        assert run.failures is not None
        del run.failures[target]
        counts = windows.counts(run, target)
        counts.calls += 1
        counts.failed_calls += 1
        _count_run(run, target, counts, at)
        if windows.note_wrong(run, target, counts, "failed", failure.error):
            counts.failed += 1
            counts.refused += int(failure.is_refusal)
        windows.hurry(at)
    return next_due


def _await_retry(run: Run, event: Event, target: Target) -> bool:
    if run.failures is None:
        run.failures = {}
    earlier = run.failures.get(target)
    if earlier is None and len(run.failures) >= MAX_TARGETS:
        return False
    due = earlier.due if earlier else event.arrived + RETRY_SECONDS
    run.failures[target] = Failure(event.ts, due, error_of(event), event.error_class in _REFUSALS)
    run.stopped_by = target
    return True


def _forgive(failures: dict[Target, Failure], target: Target, ts: float) -> int:
    """Returns how many. A failed call names the model that was asked for, and an answer may add a date to it."""
    before = len(failures)
    for failed, failure in list(failures.items()):
        is_same = failed == target or (target[0] == "model" and failed[:3] == target[:3] and _is_dated(target, failed))
        if is_same and failure.ts <= ts:
            del failures[failed]
    return before - len(failures)


def _is_dated(answered: Target, asked: Target) -> bool:
    name = asked[3].removesuffix("-latest")
    return answered[3].startswith(name) and answered[3][len(name) + 1 : len(name) + 3].isdigit()


def _count_run(run: Run, target: Target, counts: Counts, at: float) -> int:
    """Returns how many calls the run has lately made to the target before this one."""
    calls = run.calls
    if at - run.weighed_from > _WEIGH_AFRESH:
        run.weighed_from = at
        for known in calls:
            calls[known] = 0
    earlier = calls.get(target)
    if earlier is None:
        counts.runs += 1
        if len(calls) >= MAX_TARGETS:
            del calls[next(iter(calls))]
    calls[target] = (earlier or 0) + 1
    return earlier or 0


def _add_flags(run: Run, event: Event, target: Target, counts: Counts, windows: Windows) -> None:
    for flag in flags_of(event):
        if windows.note_wrong(run, target, counts, f"flag:{flag}", ""):
            if counts.flags is None:
                counts.flags = {}
            counts.flags[flag] = counts.flags.get(flag, 0) + 1
