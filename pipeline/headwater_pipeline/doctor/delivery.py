"""Checks on the destinations, and a test notification to each."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from typing import Any
from urllib.request import getproxies

import httpx
from msgspec.structs import replace

from headwater_pipeline.alerts.channel import Channel
from headwater_pipeline.alerts.destinations import Destinations, host_of
from headwater_pipeline.alerts.dispatcher import Dispatcher
from headwater_pipeline.alerts.http import TIMEOUT, Undelivered
from headwater_pipeline.alerts.secrets import reveal_url
from headwater_pipeline.doctor.verdict import Verdict
from headwater_processors.paging import Page
from headwater_schemas.event import DOCTOR_PROJECT
from headwater_schemas.finding import Finding
from headwater_schemas.rules import Rules
from headwater_schemas.rules.destinations import DestinationRule
from headwater_schemas.times import iso

_TEXT = "This is a test from `headwater doctor`. Nothing is wrong, and it resolves by itself."
# Longer than any channel waits between two messages.
_SHORTEST_HOLD = 2.5


class _TestPage(Page, frozen=True):
    @property
    def path(self) -> str:
        """Nothing is stored for it, so it links to the overview."""
        return "/"


def check_destinations(destinations: Destinations, rules: Rules, hold: float | None) -> Iterator[Verdict]:
    """With `hold`, each gets a test alert, which is resolved that many seconds later."""
    dispatcher = Dispatcher(destinations)
    dispatcher.configure(rules)
    channels, reachable = list(dispatcher.channels.values()), []
    if not channels:
        mend = "Give doctor the same --rules and variables as the process that detects, or add a destination."
        yield Verdict("destinations", "warn" if hold is None else "fail", "There is none, so no one is told.", mend)
    elif not any(_takes_every_alert(channel.rule) for channel in channels):
        mend = "Add one with `fallback: true`."
        yield Verdict("destinations", "warn", "Each has filters, so an alert may match none of them.", mend)
    for channel in channels:
        if problem := asyncio.run(_obstacle(channel)):
            yield Verdict("destinations", "fail", f"{channel.rule.name}: {problem}.", "Check its URL and secret.")
        elif hold is None:
            detail = f"{channel.rule.name} is set up and its host answers. --test-page sends it a notification."
            yield Verdict("destinations", "ok", detail)
        else:
            reachable.append(channel)
    if reachable and hold is not None:
        yield from asyncio.run(_test_page(dispatcher, reachable, max(hold, _SHORTEST_HOLD)))


def _takes_every_alert(rule: DestinationRule) -> bool:
    return all(not patterns or "*" in patterns for patterns in (rule.project, rule.service, rule.environment))


async def _obstacle(channel: Channel[Any]) -> str | None:
    """A request could notify someone, so it only connects."""
    try:
        channel.check_settings()
    except Undelivered as error:
        return str(error)
    for url in (httpx.URL(reveal_url(each)) for each in channel.rule.urls):
        try:
            if url.scheme not in getproxies():
                connecting = asyncio.open_connection(url.host, url.port or (443 if url.scheme == "https" else 80))
                (await asyncio.wait_for(connecting, TIMEOUT))[1].close()
        except OSError as error:
            return f"{host_of(str(url))} cannot be reached ({error.strerror or 'no answer'})"
    return None


async def _test_page(dispatcher: Dispatcher, channels: list[Channel[Any]], hold: float) -> list[Verdict]:
    """It goes past the filters, to every destination."""

    async def tell(page: Page) -> dict[str, str]:
        for channel in channels:
            channel.offer(page, time.time())
        # A channel may need a second request, once it has heard the first answer.
        for _ in range(2):
            await dispatcher.send(time.time())
            await dispatcher.settle()
        return {each.rule.name: courier.problem for each in channels for courier in each.couriers if courier.problem}

    name, now = f"test-{secrets.token_hex(6)}", time.time()
    finding = Finding(
        id=name,
        key=name,
        code="test_notification",
        severity="alert",
        project=DOCTOR_PROJECT,
        opened_at=iso(now),
        detail=_TEXT,
    )
    problems = await tell(page := _TestPage(id=name, key=name, severity="alert", opened_at=now, finding=finding))
    await asyncio.sleep(hold)
    problems |= await tell(replace(page, resolved_at=time.time()))
    return [
        Verdict("notification", "fail", f"{each} did not take it: {problems[each]}.", "Check its URL and secret.")
        if each in problems
        else Verdict("notification", "ok", f"{each} took a test alert and its resolution. See that it reached someone.")
        for each in (channel.rule.name for channel in channels)
    ]
