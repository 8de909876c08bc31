"""Delivery: takes pages, and gets each to the destinations that should hear of it."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

import msgspec
from msgspec import Struct, field

from headwater_pipeline.alerts.channel import Channel
from headwater_pipeline.alerts.courier import Courier, wait_for_requests
from headwater_pipeline.alerts.destinations import Destinations
from headwater_processors.paging import Page
from headwater_processors.snapshots import SnapshotError
from headwater_schemas.finding import SEVERITY_RANK
from headwater_schemas.rules import Rules, parse_rules
from headwater_schemas.rules.destinations import DestinationRule
from headwater_schemas.rules.section import matches

# Long enough for a healthy destination's answer to make the next checkpoint.
WAIT_FOR_ANSWERS = 0.2


class DeliveryState(Struct):
    """The dispatcher's part of a checkpoint. Its owner's state extends this."""

    # Each destination's ledger.
    ledgers: dict[str, Any] = field(default_factory=dict)
    # Where earlier releases kept those of `--alertmanager` and `--webhook`.
    alerts: Any = None
    notices: Any = None


class Dispatcher:
    """Use it from one event loop. After `restore`, offer it every open page once."""

    def __init__(self, destinations: Destinations) -> None:
        # Rises whenever delivery state changes. Checkpoint soon after, or a crash repeats a chat message.
        self.changed = 0
        self._has_changed = asyncio.Event()
        self.channels: dict[str, Channel[Any]] = {}
        self._destinations = destinations
        self._rules = parse_rules({})
        # For a destination that is added while they are open.
        self._open: dict[str, Page] = {}
        self._is_catching_up = False
        # Restored ledgers whose destinations are in rules that are yet to come.
        self._unclaimed: dict[str, Any] = {}
        self._open_channels()

    def configure(self, rules: Rules) -> None:
        self._is_catching_up |= rules.destinations != self._rules.destinations
        self._rules = rules
        self._open_channels()

    def offer(self, pages: Iterable[Page], now: float) -> None:
        """Take the latest state of pages that opened, changed or resolved. Nothing is sent yet."""
        for page in pages:
            if page.resolved_at is None:
                self._open[page.id] = page
            else:
                self._open.pop(page.id, None)
            self._route(page, now)

    async def send(self, now: float) -> None:
        """Start the requests that are due at the wall time `now`. Blocks for 0.2 s at most.

        A slow request goes on in the background, so that one destination never delays another.
        """
        self._unclaimed = {}
        if self._is_catching_up:
            self._is_catching_up = False
            self.offer(list(self._open.values()), now)
        idle = [courier for courier in self._couriers() if not courier.task]
        for channel in self.channels.values():
            channel.send(now, self._rules.cooldown)
        await wait_for_requests(idle, WAIT_FOR_ANSWERS)

    async def settle(self) -> None:
        """Block until the requests in flight have ended. Call it before a last checkpoint."""
        await wait_for_requests(self._couriers(), None)

    async def wait_for_change(self, timeout: float) -> None:
        """Block until `changed` has risen since the last such wait ended, or for `timeout`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._has_changed.wait()
        self._has_changed.clear()

    def save(self, state: DeliveryState) -> None:
        state.ledgers = self._unclaimed | {key: channel.ledger for key, channel in self.channels.items()}
        state.alerts = state.notices = None

    def restore(self, state: DeliveryState) -> None:
        """The destinations may differ from those of the process that saved it. Raises SnapshotError."""
        released = {"--alertmanager": state.alerts, "--webhook": state.notices}
        self._unclaimed = {key: ledger for key, ledger in released.items() if ledger} | state.ledgers
        self.channels, self._open = {}, {}
        self._open_channels()

    def _open_channels(self) -> None:
        wanted = {f"--{rule.name}": rule for rule in self._destinations.of_flags()}
        wanted |= {f"{rule.type}/{rule.name}": rule for rule in self._rules.destinations}
        self.channels = {key: self._channel(key, rule) for key, rule in wanted.items()}

    def _channel(self, key: str, rule: DestinationRule) -> Channel[Any]:
        earlier, kind = self.channels.get(key), _channel_class(rule.type)
        if earlier and earlier.rule == rule:
            return earlier
        try:
            ledger = earlier.ledger if earlier else msgspec.convert(self._unclaimed.pop(key, {}), kind.LEDGER)
        except msgspec.ValidationError as error:
            raise SnapshotError(f"what {rule.name} has been told is damaged: {error}") from None
        return kind(rule, self._destinations.public_url, ledger, self._note_change)

    def _route(self, page: Page, now: float) -> None:
        is_taken = any(takes(rule, page) for rule in self._rules.destinations if not rule.fallback)
        for channel in self.channels.values():
            # Whoever heard of a page hears of its end, whatever the rules say by then.
            if channel.holds(page) or (takes(channel.rule, page) and not (channel.rule.fallback and is_taken)):
                channel.offer(page, now)

    def _couriers(self) -> list[Courier]:
        return [courier for channel in self.channels.values() for courier in channel.couriers]

    def _note_change(self) -> None:
        self.changed += 1
        self._has_changed.set()


def takes(rule: DestinationRule, page: Page) -> bool:
    cause = page.incident.latest_cause if page.incident else None
    services = [*page.services, *([cause.name] if cause and cause.kind == "service" else [])]
    return (
        SEVERITY_RANK[page.severity] <= SEVERITY_RANK[rule.severity]
        and _any_matches(rule.project, [page.finding.project])
        and _any_matches(rule.service, services or [""])
        and _any_matches(rule.environment, [page.environment or ""])
    )


def _any_matches(patterns: tuple[str, ...], names: list[str]) -> bool:
    return not patterns or any(matches(pattern, name) for pattern in patterns for name in names)


def _channel_class(type_name: str) -> type[Channel[Any]]:
    """By its name, so that a new module in `channels/` needs no entry here."""
    found: type[Channel[Any]] = import_module(f"headwater_pipeline.alerts.channels.{type_name}").CHANNEL
    return found
