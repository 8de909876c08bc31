"""Which abandoned runs count as failures. Such a run is known only long after it stopped, among much newer runs."""

from msgspec import Struct

_SECONDS = 60.0


class Abandonments(Struct):
    """Runs that were cut off together, as by a crash, are one piece of evidence. A lasting rise counts in full."""

    minute: int = 0
    # How many stopped in that minute, and in each of the two before it.
    counts: tuple[int, int, int] = (0, 0, 0)

    def counts_as_evidence(self, ended_at: float) -> bool:
        minute = max(self.minute, int(ended_at // _SECONDS))
        latest, earlier, earliest = ((0,) * min(3, minute - self.minute) + self.counts)[:3]
        self.minute, self.counts = minute, (latest + 1, earlier, earliest)
        return latest <= 2 * min(earlier, earliest)
