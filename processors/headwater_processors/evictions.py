"""Making room in a full table that projects share, and telling the projects that lose by it."""

from collections import Counter
from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from headwater_processors.deadlines import Deadlines
from headwater_processors.findings import FindingBook

Key = TypeVar("Key")

QUIET_SECONDS = 3600.0
MAX_PROJECTS = 1000
# An entry with this many uses has learned something. It is kept unless it has been idle for `STALE_SECONDS`.
ESTABLISHED = 20
STALE_SECONDS = 7 * 86400.0
_SEARCH_AGAIN_SECONDS = 60.0


class Entry(NamedTuple, Generic[Key]):
    key: Key
    project: str
    used_at: float
    uses: int
    size: int = 1


class Evictions(Deadlines):
    """The projects that have lately lost by one table's cap. A full table stays full, so quiet ends their findings."""

    # A search that freed nothing is not made again before this.
    search_at: float = 0.0

    def choose(self, entries: Iterable[Entry[Key]], book: FindingBook, what: str, limit: int, now: float) -> list[Key]:
        """Up to a tenth of the table to drop. Their projects are told."""
        if now < self.search_at:
            return []
        chosen, freed = [], 0
        for entry in _spare(entries, limit, now):
            chosen.append(entry)
            freed += entry.size
            if freed >= limit / 10:
                break
        else:
            self.search_at = now + _SEARCH_AGAIN_SECONDS
        lost: Counter[str] = Counter()
        for entry in chosen:
            lost[entry.project] += entry.uses if now - entry.used_at < STALE_SECONDS else 0
        for project, uses in lost.items():
            self.note(book, project, what, limit, now, slight=uses < ESTABLISHED)
        return [entry.key for entry in chosen]

    def note(self, book: FindingBook, project: str, what: str, limit: int, at: float, slight: bool = False) -> None:
        """A `slight` loss is no warning, and thousands of them cannot crowd one out."""
        if project not in self.due_at and len(self.due_at) >= (MAX_PROJECTS if slight else 2 * MAX_PROJECTS):
            return
        book.report_cap(project, what, limit, at, "info" if slight else "warn")
        self.set(project, at + QUIET_SECONDS)

    def resolve_due(self, book: FindingBook, what: str, now: float) -> None:
        for at, project in self.pop_due(now):
            book.resolve_cap(project, what, at)


def _spare(entries: Iterable[Entry[Key]], limit: int, now: float) -> list[Entry[Key]]:
    """First what is stale or beyond one project's quarter of the table, then what has learned nothing yet."""
    held: Counter[str] = Counter()
    first, second = [], []
    for entry in sorted(
        entries, key=lambda each: (each.uses < ESTABLISHED, (now - each.used_at + 1) / (each.uses or 1))
    ):
        if now - entry.used_at >= STALE_SECONDS or held[entry.project] > limit / 4:
            first.append(entry)
        elif entry.uses < ESTABLISHED:
            second.append(entry)
        held[entry.project] += entry.size
    return first[::-1] + second[::-1]
