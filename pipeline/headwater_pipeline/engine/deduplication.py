"""Drop a producer's repeats: the same `event_id` in the same project, agent and run."""

from typing import Final

from librt.strings import BytesWriter, read_i64_be, read_i64_le, write_i64_le
from librt.vecs import vec
from mypy_extensions import i64
from xxhash import xxh3_64_digest

from headwater_schemas.event import OUR_ID_PREFIX, Event

WINDOW_SECONDS: Final = 3600
WINDOW_EVENTS: Final = 100_000
_NO_DIGEST: Final = bytes(8)

RepeatsState = tuple[bytes, bytes, float]


def digest_of(event: Event) -> bytes:
    """Eight bytes, all zero for an event that cannot be a repeat. Checkpoints hold these, so this never changes."""
    event_id = event.event_id
    if event_id is None or event_id.startswith(OUR_ID_PREFIX):
        return _NO_DIGEST
    return xxh3_64_digest(f"{event.project}\0{event.agent}\0{event.run_id}\0{event_id}".encode())


class _Digests:
    """A set of 64-bit numbers other than 0, in a fifth of the memory of Python's own, so that it stays in cache."""

    def __init__(self, packed: bytes = b"") -> None:
        self.packed = BytesWriter()
        self.packed.write(packed)
        # Kept only so that the C compiler cannot leave out the loads in `fetch`.
        self._fetched: i64 = 0
        self._lay_out()

    def size(self) -> int:
        return len(self.packed) // 8

    def fetch(self, digests: bytes) -> None:
        """Bring their slots into the cache. With no branch between the loads, the CPU makes many at once."""
        slots, bits = self._slots, self._fetched
        last: i64 = len(slots) - 1
        for place in range(i64(len(digests) // 8)):
            bits ^= slots[read_i64_be(digests, 8 * place) & last]
        self._fetched = bits

    def has(self, digest: i64) -> bool:
        return self._slots[self._place(digest)] == digest

    def add(self, digest: i64) -> bool:
        """False if it was there already."""
        place = self._place(digest)
        if self._slots[place] == digest:
            return False
        self._slots[place] = digest
        write_i64_le(self.packed, digest)
        if 2 * self.size() > len(self._slots):
            self._lay_out()
        return True

    def _place(self, digest: i64) -> i64:
        slots = self._slots
        last: i64 = len(slots) - 1
        place = digest & last
        while slots[place] != 0 and slots[place] != digest:
            place = (place + 1) & last
        return place

    def _lay_out(self) -> None:
        room = 1024
        while room < 2 * self.size():
            room *= 4
        self._slots = vec[i64]([0] * room)
        packed = self.packed.getvalue()
        for at in range(0, len(packed), 8):
            digest = read_i64_le(packed, at)
            self._slots[self._place(digest)] = digest


class Repeats:
    """Remembers at least the last hour or the last 100,000 ids, whichever is less, as 64-bit hashes."""

    def __init__(self, state: RepeatsState = (b"", b"", 0.0)) -> None:
        self._recent, self._older = _Digests(state[0]), _Digests(state[1])
        self._rotate_at = state[2]

    def first_seen(self, events: list[Event], digests: bytes | None = None) -> list[Event]:
        """`digests`, if intake worked them out, has each event's in a row."""
        if events and (self._recent.size() >= WINDOW_EVENTS or events[0].arrived >= self._rotate_at):
            self._older, self._recent = self._recent, _Digests()
            self._rotate_at = events[0].arrived + WINDOW_SECONDS
        if digests is None:
            digests = b"".join([digest_of(event) for event in events])
        if digests == bytes(len(digests)):
            return events
        recent, older, repeated = self._recent, self._older, set()
        older.fetch(digests)
        recent.fetch(digests)
        for place in range(len(events)):
            digest = read_i64_be(digests, 8 * place)
            if digest != 0 and (older.has(digest) or not recent.add(digest)):
                repeated.add(place)
        return [event for place, event in enumerate(events) if place not in repeated] if repeated else events

    def state(self) -> RepeatsState:
        return self._recent.packed.getvalue(), self._older.packed.getvalue(), self._rotate_at
