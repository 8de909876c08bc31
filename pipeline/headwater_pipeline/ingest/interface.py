"""What both runtimes offer to the routes that take input."""

from collections.abc import Sequence
from typing import Protocol

from headwater_schemas.decoding import BadInput
from headwater_schemas.event import Event
from headwater_schemas.record import Record
from headwater_schemas.span import Span


class Unavailable(Exception):
    """Nothing was acknowledged, so the sender should try again: 503, or 429 when it is only too fast."""

    def __init__(self, message: str, status: int = 503, retry_after: int = 2) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class Ingest(Protocol):
    """The way into the pipeline. Each write returns once its input is durable, or raises Unavailable."""

    async def events(self, events: list[Event], rejected: Sequence[BadInput] = ()) -> None: ...

    async def spans(self, spans: list[Span], rejected: Sequence[BadInput] = ()) -> None: ...

    async def records(self, records: Sequence[Record]) -> None:
        """Rows that go straight to their table."""

    async def settle(self) -> None:
        """Where it is cheap to know, wait until what was acknowledged can be queried."""

    def problem(self) -> str | None:
        """Why it is not ready, if it is not."""
