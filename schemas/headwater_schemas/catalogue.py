"""Every finding code. Titles, advice, paging, Alertmanager's inhibitions and the docs' table all come from here."""

from dataclasses import dataclass
from typing import Literal

from headwater_schemas.finding import Severity

# When a finding pages with no `notify` rule. `docs/findings.md` says what each word means.
Paging = Literal["always", "alert", "rate", "harm", "never"]


@dataclass(frozen=True)
class Code:
    detector: str
    # The highest that it reaches.
    severity: Severity
    pages: Paging
    # Follows the name of what is at fault. One that starts with a capital stands alone.
    title: str
    # What to check first. Findings that know better bring their own, in `data.next_checks`.
    checks: tuple[str, ...] = ()
    # Its evidence is that nothing came, which cannot be known while the pipeline is down.
    is_absence: bool = False
    # A worse prompt, model or payload upstream can cause it. Silence, hangs, credentials and permissions are left
    # out: putting one of those down to a drift by mistake would hide an outage.
    follows_drift: bool = False


_RULE = "If this is expected, change the check in the rules file."

CODES: dict[str, Code] = {
    "silent": Code(
        "liveness",
        "alert",
        "always",
        "has gone silent",
        (
            "See whether its process and its scheduler are running.",
            "If they are, look for its lines under Rejected, and at its route to Headwater.",
            _RULE,
        ),
        is_absence=True,
    ),
    "missed_run": Code(
        "liveness",
        "alert",
        "always",
        "missed a scheduled run",
        ("See whether its scheduler started it, and how it ended.", _RULE),
        is_absence=True,
    ),
    "below_expected": Code(
        "liveness",
        "alert",
        "always",
        "is producing too little",
        ("See whether work is reaching it: its queue, its source, its filters.", _RULE),
        is_absence=True,
    ),
    "at_cap": Code(
        "liveness", "info", "never", "has reached its cap", ("Nothing is broken. Raise the cap if it should do more.",)
    ),
    "failure_streak": Code(
        "liveness",
        "alert",
        "always",
        "keeps failing",
        (
            "Read the last error, and check the status of what it calls.",
            "Look for a change of that service's API, or of the network.",
        ),
    ),
    "auth_failure": Code(
        "liveness",
        "alert",
        "always",
        "was refused access",
        ("Renew its credentials for this target, and check their scopes.",),
    ),
    "config_failure": Code(
        "liveness",
        "alert",
        "always",
        "is misconfigured",
        ("Read the error, and compare its settings with the last ones that worked.",),
    ),
    "quota_exhausted": Code(
        "liveness",
        "alert",
        "always",
        "is out of quota",
        ("Check the plan, the balance and the rate limits at this target.",),
    ),
    "undelivered": Code(
        "liveness",
        "alert",
        "always",
        "has undelivered messages",
        (
            "Look the ids up at the provider.",
            "If they did arrive, see why no `delivered` event follows: often a broken callback.",
        ),
        is_absence=True,
    ),
    "no_events": Code(
        "liveness",
        "alert",
        "always",
        "No events are arriving",
        ("Check the producers' HEADWATER_URL or HEADWATER_KAFKA, and their token.", "Look under Rejected."),
        is_absence=True,
    ),
    "malformed_events": Code(
        "liveness",
        "warn",
        "always",
        "Some input is malformed",
        ("Read the reasons under Rejected, and mend the producer.",),
    ),
    "stall": Code(
        "stalls",
        "alert",
        "alert",
        "has stalled",
        (
            "See what the run was last doing: a model call, or a tool.",
            "Check that provider's status. Cancel the call, and give it a timeout.",
        ),
        is_absence=True,
    ),
    "spike": Code(
        "live",
        "alert",
        "alert",
        "has a runaway stream",
        (
            "Read what it is writing: a model that repeats itself speeds up.",
            "Cancel the run, and set a limit on output tokens.",
        ),
        follows_drift=True,
    ),
    "thrash": Code(
        "live",
        "alert",
        "alert",
        "is thrashing",
        ("Read its `sample` events, and the input that it was working on.",),
        follows_drift=True,
    ),
    "retry_loop": Code(
        "runs",
        "alert",
        "alert",
        "is in a retry loop",
        (
            "Read the tool's error: the same call will go on failing.",
            "Stop the run, and cap the retries or give the agent another way.",
        ),
        follows_drift=True,
    ),
    "repeated_action": Code(
        "runs",
        "warn",
        "rate",
        "repeats an action",
        ("See whether the tool's result reaches the agent's next prompt.",),
        follows_drift=True,
    ),
    "handoff_loop": Code(
        "runs",
        "alert",
        "alert",
        "is in a handoff loop",
        ("Stop the run. Then see why neither side accepts the work, and cap the rounds.",),
        follows_drift=True,
    ),
    "handoff_unanswered": Code(
        "runs",
        "warn",
        "rate",
        "has an unanswered handoff",
        ("See whether the receiver is running, and whether it sends the same run id.",),
        is_absence=True,
    ),
    "hidden_tool_failure": Code(
        "runs",
        "warn",
        "rate",
        "ignored a tool failure",
        ("Check the run's result: it was made without that tool's answer.",),
        follows_drift=True,
    ),
    "excessive_replanning": Code(
        "runs",
        "warn",
        "rate",
        "keeps replanning",
        ("Compare the plans in the run, and find the task that does not get done.",),
        follows_drift=True,
    ),
    "plan_drift": Code(
        "runs", "warn", "rate", "left its plan", ("Compare the run's steps with its plan.",), follows_drift=True
    ),
    "goal_drift": Code(
        "runs",
        "warn",
        "rate",
        "strayed from its goal",
        ("Read the steps' summaries against the goal, and find the first that strays.",),
        follows_drift=True,
    ),
    "memory_drift": Code(
        "runs",
        "warn",
        "rate",
        "read stale memory",
        ("Compare the revision that was read with the one written: look for a cache or a lagging replica.",),
    ),
    "missing_verification": Code(
        "runs",
        "alert",
        "alert",
        "finished unverified",
        ("Check the result yourself before anyone relies on it.", "Make the verification a condition of ending."),
        follows_drift=True,
    ),
    "permission_blind_spot": Code(
        "runs",
        "alert",
        "always",
        "acted without permission",
        ("Review what the call did, and undo it if needed.", "Put an approval before this tool."),
    ),
    "approval_overdue": Code(
        "runs",
        "warn",
        "always",
        "is waiting for approval",
        ("Ask the approver, or deny the request so that the run can end.",),
    ),
    "budget_exceeded": Code(
        "runs",
        "alert",
        "always",
        "is over budget",
        ("See in the run which agent spent the most, and whether it is still going.",),
        follows_drift=True,
    ),
    "run_abandoned": Code(
        "runs",
        "warn",
        "rate",
        "abandoned a run",
        ("See whether its process crashed or was restarted at the time of the last event.",),
        is_absence=True,
    ),
    "run_anomaly": Code(
        "anomalies",
        "info",
        "never",
        "had an unusual run",
        ("Set the run beside an ordinary one of its task type. One odd run needs no action.",),
    ),
    "runaway_run": Code(
        "anomalies",
        "alert",
        "alert",
        "has a runaway run",
        ("See whether the run is still going, and stop it. Then read its last turns for what it keeps trying.",),
        follows_drift=True,
    ),
    "prompt_untracked": Code(
        "drift",
        "info",
        "never",
        "has a prompt that cannot be tracked",
        ("Set `prompt_version` to the name of the prompt's template, or label runs with a `version`.",),
    ),
    "monitor": Code(
        "monitors",
        "alert",
        "always",
        "crossed a monitor's limit",
        ("Open the example runs.", "If this is expected, change the monitor in the rules file."),
    ),
    "budget": Code(
        "monitors",
        "alert",
        "always",
        "is spending past a budget",
        ("See what is spending, by agent and by model.", "If this is expected, raise the budget in the rules file."),
    ),
    "threshold_crossed": Code(
        "thresholds",
        "alert",
        "always",
        "crossed a threshold",
        ("Open the runs that are furthest past the limit.", "Look for a change just before the line crosses it."),
    ),
    "cap_reached": Code(
        "any",
        "warn",
        "always",
        "Headwater has reached a cap",
        ("Look for ids that are being sent as names. What is past the cap is not watched.",),
    ),
    "calls_failing": Code(
        "signals", "alert", "always", "is failing", ("Read the error, and check the status of what is being called.",)
    ),
    "runs_failing": Code("signals", "alert", "always", "is failing its runs", ("Read how the example runs ended.",)),
    "slow": Code("signals", "warn", "always", "is slow", ("Check its status page, its rate limits and its queue.",)),
    "flag_rise": Code(
        "signals", "warn", "always", "is answering badly", ("Read the flagged calls in the example runs.",)
    ),
    "cache_lost": Code(
        "signals",
        "warn",
        "always",
        "has lost its prompt cache",
        ("Look for something that varies near the start of the prompt, such as a time or an id.",),
    ),
    "dearer": Code(
        "signals",
        "warn",
        "always",
        "costs more a run",
        ("Set an example run beside an older one, and see which agent spends more.",),
    ),
    "runaway_spend": Code(
        "signals",
        "warn",
        "always",
        "is spending far more than usual",
        ("See what is starting its runs, and limit it if that is not meant.",),
    ),
    "score_fell": Code("signals", "warn", "always", "is scoring worse", ("Read the runs that scored badly.",)),
    "went_silent": Code(
        "signals",
        "alert",
        "always",
        "has gone silent",
        ("See whether its process and its scheduler are running.", "If they are, check its route to Headwater."),
        is_absence=True,
    ),
    "failure_mode_rise": Code(
        "signals", "warn", "always", "goes wrong more often", ("Read the findings of the example runs.",)
    ),
    "agent_drift": Code("drift", "alert", "harm", "has drifted"),
    "handoff_drift": Code("drift", "alert", "harm", "has drifted"),
    "route_drift": Code("drift", "alert", "harm", "routes work differently"),
}


def code_of(name: str) -> Code:
    """A stored finding may have a code from another release."""
    return CODES.get(name) or Code("any", "alert", "always", f"has a finding: {name.replace('_', ' ')}")
