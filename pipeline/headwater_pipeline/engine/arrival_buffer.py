"""The items of a stage that wait for its clock."""

from bisect import bisect_right
from itertools import chain
from operator import attrgetter
from typing import Any, Final

_ARRIVAL: Final = attrgetter("arrived")


class Held:
    def __init__(self) -> None:
        # Each offer, in order of arrival. Under lag most wait through many ticks, which then need not touch them.
        self._offers: list[list[Any]] = []
        self.count = 0

    def add(self, items: list[Any], without_types: frozenset[str] | None = None) -> None:
        offer, latest, is_in_order = [], 0.0, True
        for item in items:
            if without_types:
                kind: str = item.type
                if kind in without_types:
                    continue
            arrived: float = item.arrived
            is_in_order, latest = is_in_order and arrived >= latest, arrived
            offer.append(item)
        if offer:
            if not is_in_order:
                offer.sort(key=_ARRIVAL)
            self._offers.append(offer)
            self.count += len(offer)

    def take(self, now: float) -> list[Any]:
        """What arrived up to `now`, in that order, and otherwise in the order that it was offered."""
        due: list[Any] = []
        left, merged = [], False
        for offer in self._offers:
            if offer[0].arrived <= now:
                count = bisect_right(offer, now, key=_ARRIVAL)
                merged = merged or bool(due and due[-1].arrived > offer[0].arrived)
                # Each copy touches every item, so a whole offer is not copied.
                ripe, offer = (offer, []) if count == len(offer) else (offer[:count], offer[count:])
                if due:
                    due += ripe
                else:
                    due = ripe
            if offer:
                left.append(offer)
        self._offers = left
        self.count -= len(due)
        if merged:
            due.sort(key=_ARRIVAL)
        return due

    def items(self) -> list[Any]:
        return list(chain.from_iterable(self._offers))
