"""Findings and pages of rows, arranged for a list."""

from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from starlette.requests import Request

from headwater_pipeline.queries.findings import list_findings
from headwater_pipeline.queries.wording import current_detail
from headwater_pipeline.store import Store
from headwater_pipeline.web.replies import integer_parameter
from headwater_schemas.finding import Finding
from headwater_schemas.incident import Incident

Item = TypeVar("Item")

PAGE_SIZE = 50
_MOST_READ = 500


class Ranked(NamedTuple):
    finding: Finding
    # Other runs that have the same finding for the same agent.
    alike: int = 0


class Paged(NamedTuple, Generic[Item]):
    rows: list[Item]
    number: int
    more: bool


def ranked_open(store: Store, project: str | None) -> list[Ranked]:
    return ranked(list_findings(store, project, limit=_MOST_READ))


def ranked(findings: Iterable[Finding]) -> list[Ranked]:
    """In the order given, with one entry for one cause in many runs."""
    groups: dict[object, list[Finding]] = {}
    for each in findings:
        cause = (each.project, each.code, each.agent, str(each.data.get("tool"))) if each.run_id else each.id
        groups.setdefault(cause, []).append(each)
    return [Ranked(group[0], len(group) - 1) for group in groups.values()]


def up_to_now(store: Store, incidents: list[Incident]) -> list[Incident]:
    """The same incidents, with each open stall's length brought up to now in its text."""
    stalls = {each.findings[0]: each for each in incidents if each.code == "stall" and each.findings}
    for finding in list_findings(store, ids=list(stalls)) if stalls else ():
        incident = stalls[finding.id]
        incident.latest_text = incident.latest_text.replace(finding.detail, current_detail(finding))
    return incidents


def page_number(request: Request) -> int:
    """Raises BadQuery."""
    return max(1, integer_parameter(request, "page", 1, most=100_000))


def paged(request: Request, read: Callable[[int, int], list[Item]]) -> Paged[Item]:
    """`read` takes a limit and an offset. Raises BadQuery."""
    number = page_number(request)
    rows = read(PAGE_SIZE + 1, (number - 1) * PAGE_SIZE)
    return Paged(rows[:PAGE_SIZE], number, len(rows) > PAGE_SIZE)
