"""The channel interface: what the dispatcher asks of every type of destination."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct

from headwater_pipeline.alerts.courier import Courier
from headwater_pipeline.alerts.destinations import host_of
from headwater_pipeline.alerts.secrets import reveal, reveal_url
from headwater_processors.paging import Page
from headwater_schemas.rules.destinations import DestinationRule, Source

Ledger = TypeVar("Ledger", bound=Struct)


class Channel(ABC, Generic[Ledger]):
    """One destination. Taking a page only changes the ledger, which is checkpointed; `send` makes the requests."""

    LEDGER: type[Ledger]

    def __init__(self, rule: DestinationRule, public_url: str, ledger: Ledger, on_change: Callable[[], None]) -> None:
        self.rule = rule
        self.ledger = ledger
        # Call it when the ledger has changed in a way that a crash must not undo.
        self.on_change = on_change
        self._public_url = public_url.rstrip("/")
        # One for each of the rule's URLs.
        self.couriers = [Courier(rule.name, self._describe(url)) for url in rule.urls]

    @abstractmethod
    def holds(self, page: Page) -> bool:
        """Whether an earlier state of the page is open here."""

    @abstractmethod
    def offer(self, page: Page, now: float) -> None:
        """Take the page's latest state, which may be one that was taken before."""

    @abstractmethod
    def send(self, now: float, cooldown: float) -> None:
        """Start what is due, without waiting for it."""

    def check_settings(self) -> None:
        """Raises Undelivered if a variable or file that the rule names cannot be used."""
        for url in self.rule.urls:
            reveal_url(url)
        self.secret()

    def secret(self) -> str:
        return reveal(self.rule.secret) if self.rule.secret else ""

    def link(self, page: Page) -> str:
        return self._public_url + page.path

    def _describe(self, url: Source) -> str:
        name = self.rule.name
        return f"{name} at {host_of(url.name)}" if url.place == "text" else f"destination {name!r}"


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def titled_text(page: Page, length: int) -> str:
    """The title once, and then up to `length` characters of what there is to say."""
    text = cut(page.text, length)
    return " ".join(filter(None, (None if page.incident else f"{page.title}.", text, page.spread, page.resolution)))
