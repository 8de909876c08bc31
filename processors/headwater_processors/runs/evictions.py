"""`cap_reached` for a cap that drops the oldest entry. Such a table stays full, so only quiet can end the finding."""

from headwater_processors.deadlines import Deadlines
from headwater_processors.findings import FindingBook

QUIET_SECONDS = 3600.0
MAX_PROJECTS = 1000


class Evictions(Deadlines):
    """The projects whose new entries have lately pushed others out of one table, and when each finding ends."""

    def note(self, book: FindingBook, project: str, what: str, limit: int, at: float) -> None:
        if project not in self.due_at:
            if len(self.due_at) >= MAX_PROJECTS:
                return
            book.report_cap(project, what, limit, at)
        self.set(project, at + QUIET_SECONDS)

    def resolve_due(self, book: FindingBook, what: str, now: float) -> None:
        for at, project in self.pop_due(now):
            book.resolve_cap(project, what, at)
