"""What is done to an event before any stage sees it, the same in every runtime: its arrival, an id, and a price."""

from headwater_pipeline.ingest.pricing import Pricer
from headwater_schemas.event import OUR_ID_PREFIX, Event
from headwater_schemas.rules import Rules


def stamp(event: Event, arrived: float, place: str | None = None) -> None:
    """`place` is the same whenever this event is read again, and names it if it has no id. Storing needs one."""
    event.arrived = arrived
    if event.event_id is None and place is not None:
        event.event_id = OUR_ID_PREFIX + place


class Admission:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._pricer = Pricer(rules)

    def admit(self, event: Event, arrived: float, place: str) -> None:
        stamp(event, arrived, place)
        self.price(event)

    def price(self, event: Event) -> None:
        """For an event that is stamped elsewhere: in a journal, a file or the scanner."""
        if event.type == "llm_call" and event.cost_usd is None:
            self._pricer.price(event)
