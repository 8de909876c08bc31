"""`missing_verification`: success that a check contradicted, or that nothing checked."""

from headwater_processors.runs.judge import Judge
from headwater_processors.runs.state import Ending, Failure, Run, clip
from headwater_schemas.event import Event

_CODE = "missing_verification"


def on_verification(run: Run, event: Event, judge: Judge) -> None:
    if event.result is None:
        return
    run.summary.verifications += 1
    if event.result == "pass":
        run.summary.verifications_passed += 1
        run.passed_ts = max(run.passed_ts, event.ts)
        if run.failed_verification and run.failed_verification.ts <= event.ts:
            run.failed_verification = None
    elif event.ts >= run.passed_ts:
        run.failed_verification = Failure(event.ts, event.agent, event.verifier and clip(event.verifier))


def judge_end(run: Run, end: Ending, judge: Judge) -> None:
    failure = run.failed_verification
    if failure and failure.ts <= end.ts:
        detail = f"The run ended ok after {failure.what or 'a verification'} failed, with no later pass."
        judge.report(run, _CODE, "", end.agent, detail, {"kind": "failed", "verifier": failure.what})
    elif run.goal and run.goal.criteria and not run.summary.verifications_passed:
        detail = f"The run ended ok, but nothing verified its success criteria: {'; '.join(run.goal.criteria)}."
        judge.report(run, _CODE, "", end.agent, detail, {"kind": "unverified", "criteria": run.goal.criteria})
    else:
        judge.clear(run, _CODE, None, "A late event shows that a verification passed.")
