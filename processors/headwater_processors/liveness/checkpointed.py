"""All that the liveness processor keeps in a checkpoint."""

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.findings import FindingBook
from headwater_processors.liveness.history import NEVER
from headwater_processors.liveness.watch import Watch


class LivenessState(Struct):
    now: float = NEVER
    # When each check, by its identity, was first held. Infinite until a file's clock starts.
    since: dict[str, float] = field(default_factory=dict)
    watches: dict[str, Watch] = field(default_factory=dict)
    reviews: Deadlines = field(default_factory=Deadlines)
    # Keyed by the cap's name, a slash and the project.
    caps: Deadlines = field(default_factory=Deadlines)
    book: FindingBook = field(default_factory=FindingBook)
