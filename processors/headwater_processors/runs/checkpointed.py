"""All that the runs processor keeps in a checkpoint."""

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.evictions import Evictions
from headwater_processors.findings import FindingBook
from headwater_processors.runs.archive import Archive
from headwater_processors.runs.blocks import Blocks
from headwater_processors.runs.state import Run


class RunsState(Struct):
    runs: dict[str, Run] = field(default_factory=dict)
    wakes: Deadlines = field(default_factory=Deadlines)
    archive: Archive = field(default_factory=Archive)
    # When the findings of closed runs resolve, and whose they are.
    lingering: Deadlines = field(default_factory=Deadlines)
    owners: dict[str, tuple[str, str]] = field(default_factory=dict)
    blocks: Blocks = field(default_factory=Blocks)
    dropped_blocks: Evictions = field(default_factory=Evictions)
    book: FindingBook = field(default_factory=FindingBook)
    capped: list[str] = field(default_factory=list)
