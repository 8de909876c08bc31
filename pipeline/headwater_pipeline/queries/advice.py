"""For each finding code: what to call it, and what to check first. Drift findings bring their own checks."""

from headwater_schemas.finding import Finding

_RULE = "If this is expected, change the check in the rules file."
_ADVICE: dict[str, tuple[str, ...]] = {
    "silent": (
        "has gone silent",
        "See whether its process and its scheduler are running.",
        "If they are, look for its lines under Rejected, and at its route to Headwater.",
        _RULE,
    ),
    "below_expected": (
        "is producing too little",
        "See whether work is reaching it: its queue, its source, its filters.",
        _RULE,
    ),
    "at_cap": ("has reached its cap", "Nothing is broken. Raise the cap if it should do more."),
    "failure_streak": (
        "keeps failing",
        "Read the last error, and check the status of what it calls.",
        "Look for a change of that service's API, or of the network.",
    ),
    "auth_failure": ("was refused access", "Renew its credentials for this target, and check their scopes."),
    "config_failure": ("is misconfigured", "Read the error, and compare its settings with the last ones that worked."),
    "quota_exhausted": ("is out of quota", "Check the plan, the balance and the rate limits at this target."),
    "undelivered": (
        "has undelivered messages",
        "Look the ids up at the provider.",
        "If they did arrive, see why no `delivered` event follows: often a broken callback.",
    ),
    "no_events": (
        "No events are arriving",
        "Check the producers' HEADWATER_URL or HEADWATER_KAFKA, and their token.",
        "Look under Rejected.",
    ),
    "malformed_events": ("Some input is malformed", "Read the reasons under Rejected, and mend the producer."),
    "stall": (
        "has stalled",
        "See what the run was last doing: a model call, or a tool.",
        "Check that provider's status. Cancel the call, and give it a timeout.",
    ),
    "spike": (
        "has a runaway stream",
        "Read what it is writing: a model that repeats itself speeds up.",
        "Cancel the run, and set a limit on output tokens.",
    ),
    "thrash": ("is thrashing", "Read its `sample` events, and the input that it was working on."),
    "retry_loop": (
        "is in a retry loop",
        "Read the tool's error: the same call will go on failing.",
        "Stop the run, and cap the retries or give the agent another way.",
    ),
    "repeated_action": ("repeats an action", "See whether the tool's result reaches the agent's next prompt."),
    "handoff_loop": (
        "is in a handoff loop",
        "Stop the run. Then see why neither side accepts the work, and cap the rounds.",
    ),
    "handoff_unanswered": (
        "has an unanswered handoff",
        "See whether the receiver is running, and whether it sends the same run id.",
    ),
    "hidden_tool_failure": (
        "ignored a tool failure",
        "Check the run's result: it was made without that tool's answer.",
    ),
    "excessive_replanning": (
        "keeps replanning",
        "Compare the plans in the run, and find the task that does not get done.",
    ),
    "plan_drift": ("left its plan", "Compare the run's steps with its plan."),
    "goal_drift": (
        "strayed from its goal",
        "Read the steps' summaries against the goal, and find the first that strays.",
    ),
    "memory_drift": (
        "read stale memory",
        "Compare the revision that was read with the one written: look for a cache or a lagging replica.",
    ),
    "missing_verification": (
        "finished unverified",
        "Check the result yourself before anyone relies on it.",
        "Make the verification a condition of ending.",
    ),
    "permission_blind_spot": (
        "acted without permission",
        "Review what the call did, and undo it if needed.",
        "Put an approval before this tool.",
    ),
    "approval_overdue": ("is waiting for approval", "Ask the approver, or deny the request so that the run can end."),
    "budget_exceeded": ("is over budget", "See in the run which agent spent the most, and whether it is still going."),
    "run_abandoned": (
        "abandoned a run",
        "See whether its process crashed or was restarted at the time of the last event.",
    ),
    "run_anomaly": (
        "had an unusual run",
        "Set the run beside an ordinary one of its task type. One odd run needs no action.",
    ),
    "threshold_crossed": (
        "crossed a threshold",
        "Open the runs that are furthest past the limit.",
        "Look for a change just before the line crosses it.",
    ),
    "cap_reached": (
        "Headwater has reached a cap",
        "Look for ids that are being sent as names. What is past the cap is not watched.",
    ),
    "agent_drift": ("has drifted",),
    "handoff_drift": ("has drifted",),
    "route_drift": ("routes work differently",),
}


def headline(finding: Finding) -> tuple[str, str]:
    """The component at fault, which may be empty, and what is wrong with it."""
    words = _ADVICE.get(finding.code, (f"has a finding: {finding.code.replace('_', ' ')}",))[0]
    root = finding.data.get("root")
    if root == "route" and not finding.agent:
        return "", "Runs have drifted"
    component = root.replace("->", " → ") if isinstance(root, str) and root != finding.agent else finding.agent
    if words[0].isupper():
        return "", words
    return (component, words) if component else ("", f"The project {words}")


def next_checks(finding: Finding) -> list[str]:
    return list(finding.data.get("next_checks") or _ADVICE.get(finding.code, ())[1:])
