"""Built from `c/`. It can be imported only once `use_compiled` has succeeded."""

from collections.abc import Callable
from typing import Any

from confluent_kafka import Message

from headwater_schemas.event import Event
from headwater_schemas.record import Record

class Scanner:
    """Fills a block for each partition by agent, and then one for each by run. Use it from one thread."""

    def __init__(
        self,
        *,
        fields: tuple[tuple[str, str, float, float, tuple[str, ...], bool, bool], ...],
        types: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...],
        empty_names: tuple[str, ...],
        partitions: int,
        send: Callable[[int, bytes], object],
        hash: Callable[[bytes], bytes],
        default_project: str,
        our_id_prefix: str,
        from_traces: bytes,
        record_bytes: int,
        max_event_bytes: int,
        max_values: int,
        smallest_epoch: float,
        latest: float,
    ) -> None:
        """`send` gets each block that is full, with its number."""

    def take(
        self,
        messages: list[Message],
        start: int,
        source: str,
        partition: int,
        now: float,
        settle: Callable[[bytes], bytes | None],
    ) -> tuple[int, int, int]:
        """Take records until one is not plain JSON Lines of events.

        `settle` gets each unusual line, and gives it back as a decoded event's JSON, or None if it is no event.
        Returns the place of the record that it stopped at, the events before that record, and those taken from it.
        """

    def add(self, source: str, stamp: int, settled: bytes) -> None:
        """A decoded event's JSON, with its id and arrival."""

    def block(self, number: int) -> bytes:
        """What waits there, which may be nothing. It is then empty."""

class RecordBlocks:
    """`layout` names each field to store and its kind of column."""

    def __init__(
        self, kind: type, layout: tuple[tuple[str, str], ...], size: int, to_json: Callable[[Any], bytes], /
    ) -> None: ...
    def add(self, record: Record) -> None: ...
    def take(self) -> list[bytes]:
        """All that has been added since the last call."""

def unseen_events(
    block: bytes,
    marks: dict[str, int],
    flat: dict[str, bool],
    shared: dict[str, str],
    read_other: Callable[[bytes, int], tuple[str, list[Any], int]],
    blank_for: Callable[[list[str]], Event],
) -> tuple[list[Event], bytes]:
    """Raises ValueError or IndexError for a block that Headwater did not write.

    `flat` has the columns that need no parsing, and whether each is wanted. `read_other` reads any other from its
    start, and gives its field, values and end. `shared` keeps one object for each of the common names.
    """
