"""All that the traces processor keeps in a checkpoint."""

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.findings import FindingBook
from headwater_processors.traces.counting import SpanCounter
from headwater_processors.traces.state import Project


class TracesState(Struct):
    projects: dict[str, Project] = field(default_factory=dict)
    # Keyed by trace id and project, joined by a space.
    visits: Deadlines = field(default_factory=Deadlines)
    cap_clears: Deadlines = field(default_factory=Deadlines)
    counter: SpanCounter = field(default_factory=SpanCounter)
    book: FindingBook = field(default_factory=FindingBook)
    spans: int = 0
    traces: int = 0
