"""`cap_reached` for a cap that drops the oldest entry. Such a table stays full, so only quiet can end the finding."""

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.findings import FindingBook

QUIET_SECONDS = 3600.0
MAX_PROJECTS = 1000


class Evictions(Struct):
    """The projects whose new entries have lately pushed others out of one table."""

    quiet: Deadlines = field(default_factory=Deadlines)

    def note(self, book: FindingBook, project: str, what: str, limit: int, at: float) -> None:
        if project not in self.quiet.due_at:
            if len(self.quiet.due_at) >= MAX_PROJECTS:
                return
            book.report_cap(project, what, limit, at)
        self.quiet.set(project, at + QUIET_SECONDS)

    def tick(self, book: FindingBook, what: str, now: float) -> None:
        if self.quiet.any_due(now):
            for at, project in self.quiet.pop_due(now):
                book.resolve_cap(project, what, at)
