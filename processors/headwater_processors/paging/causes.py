"""Which pages a drift's root cause explains."""

from headwater_processors.paging.page import Page, data_text
from headwater_schemas.catalogue import code_of

# A drift can stay open for days. Trouble that begins long after it is news.
WITHIN = 3600.0


def is_cause(page: Page) -> bool:
    return page.severity == "alert" and data_text(page.finding, "root") is not None


def explains(cause: Page, page: Page) -> bool:
    """Whether `page` began soon after the drift `cause`, at its root or on its path."""
    if not code_of(page.finding.code).follows_drift or page.finding.project != cause.finding.project:
        return False
    path = cause.finding.data.get("path")
    components = [cause.finding.data.get("root"), *(path if isinstance(path, list) else ())]
    agents = {agent for each in components if isinstance(each, str) for agent in (each, *each.split("->"))}
    return page.finding.agent in agents and page.opened_at - cause.opened_at <= WITHIN
