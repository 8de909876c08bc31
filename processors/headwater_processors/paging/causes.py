"""Which pages a drift's root cause explains."""

from headwater_processors.paging.page import Page, data_text

# What a worse prompt, model or payload does to the agents downstream. Silence, hangs, credentials and
# permissions are left out: muting one of those by mistake would hide an outage.
SYMPTOMS = frozenset(
    {
        "budget_exceeded",
        "excessive_replanning",
        "goal_drift",
        "handoff_loop",
        "hidden_tool_failure",
        "missing_verification",
        "plan_drift",
        "repeated_action",
        "retry_loop",
        "spike",
        "thrash",
    }
)
# A drift can stay open for days. Trouble that begins long after it is news.
WITHIN = 3600.0


def is_cause(page: Page) -> bool:
    return page.severity == "alert" and data_text(page.finding, "root") is not None


def explains(cause: Page, page: Page) -> bool:
    """Whether `page` began soon after the drift `cause`, at its root or on its path."""
    if page.finding.code not in SYMPTOMS or page.finding.project != cause.finding.project:
        return False
    path = cause.finding.data.get("path")
    components = [cause.finding.data.get("root"), *(path if isinstance(path, list) else ())]
    agents = {agent for each in components if isinstance(each, str) for agent in (each, *each.split("->"))}
    return page.finding.agent in agents and page.opened_at - cause.opened_at <= WITHIN
