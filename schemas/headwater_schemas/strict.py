"""What careful producers send, which msgspec decodes and checks in one call."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from headwater_schemas.event import NOT_ARRIVED, Event


class StrictEvent(Event, kw_only=True, forbid_unknown_fields=True, gc=False):
    """Anything that does not fit goes to `normalize`."""

    ts: Annotated[datetime, Meta(tz=True)] | float  # type: ignore[assignment]
    deadline: None = None
    extra: None = None
    arrived: Annotated[float, Meta(ge=0, le=0)] = NOT_ARRIVED
