"""Drop a producer's repeats: the same `event_id` in the same project, agent and run."""

from array import array

from xxhash import xxh3_64_intdigest

from headwater_schemas.event import Event

WINDOW_SECONDS = 3600
WINDOW_EVENTS = 100_000
# Marks an id that Headwater made up. No producer can repeat one, so it is not remembered.
OUR_ID_PREFIX = "hw~"

RepeatsState = tuple[bytes, bytes, float]


class Repeats:
    """Remembers at least the last hour or the last 100,000 ids, whichever is less, as 64-bit hashes."""

    def __init__(self, state: RepeatsState = (b"", b"", 0.0)) -> None:
        self._recent, self._older = set(array("Q", state[0])), set(array("Q", state[1]))
        self._older_packed = state[1]
        self._rotate_at = state[2]

    def first_seen(self, events: list[Event]) -> list[Event]:
        if events and (len(self._recent) >= WINDOW_EVENTS or events[0].arrived >= self._rotate_at):
            self._older, self._recent = self._recent, set()
            self._older_packed = b""
            self._rotate_at = events[0].arrived + WINDOW_SECONDS
        recent, older, fresh = self._recent, self._older, []
        for event in events:
            event_id = event.event_id
            if event_id is not None and not event_id.startswith(OUR_ID_PREFIX):
                digest = xxh3_64_intdigest(f"{event.project}\0{event.agent}\0{event.run_id}\0{event_id}".encode())
                if digest in recent or digest in older:
                    continue
                recent.add(digest)
            fresh.append(event)
        return fresh

    def state(self) -> RepeatsState:
        self._older_packed = self._older_packed or array("Q", self._older).tobytes()
        return array("Q", self._recent).tobytes(), self._older_packed, self._rotate_at
