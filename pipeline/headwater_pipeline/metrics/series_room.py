"""Who keeps a series when there are too many: one project's flood of names must not cost the others theirs."""

from collections import Counter
from collections.abc import Iterable, Iterator

# Each project has this many before another gets more.
SHARE = 20


def rounds(projects: Iterable[str]) -> Iterator[int]:
    """Given each series' project, the most deserving first: which share of that project it is in, from 1."""
    seen: Counter[str] = Counter()
    for project in projects:
        yield 1 + seen[project] // SHARE
        seen[project] += 1
