"""Alertmanager's silences, which stop it repeating an alert that someone has answered.

They are looked up and not remembered, so a crash on either side leaves none missing and none behind.
"""

from collections.abc import Iterable
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Struct

from headwater_pipeline.alerts.http import Undelivered, request
from headwater_schemas.times import iso, parse_time

AUTHOR = "headwater"
# Each is renewed while it is wanted, so that it always outlasts the alert that it is for.
LASTS_FOR = 3 * 3600.0
RENEW_WITHIN = 2 * 3600.0

Labels = dict[str, str]


class _Matcher(Struct):
    name: str
    value: str


class _Silence(Struct, rename="camel"):
    id: str
    status: dict[str, str]
    matchers: list[_Matcher]
    created_by: str
    starts_at: str
    ends_at: str


async def keep_silences(api: httpx.URL, wanted: Iterable[Labels], unwanted: Iterable[Labels], now: float) -> None:
    """Silence the alerts with the labels in `wanted`, and end our silences of the others. Raises Undelivered."""
    endpoint = api.copy_with(path=f"{api.path}/silences")
    reply = await request("GET", endpoint.copy_add_param("filter", 'source="headwater"'), read=True)
    now = reply.date or now
    try:
        silences = msgspec.json.decode(reply.body, type=list[_Silence])
    except msgspec.DecodeError:
        raise Undelivered("its list of silences cannot be read") from None
    ours = [each for each in silences if each.created_by == AUTHOR and each.status.get("state") != "expired"]
    for labels in unwanted:
        for silence in _of(ours, labels):
            await request("DELETE", api.copy_with(path=f"{api.path}/silence/{quote(silence.id, safe='')}"))
    for labels in wanted:
        body = {
            "matchers": [{"name": name, "value": value, "isRegex": False} for name, value in _matched(labels).items()],
            "startsAt": iso(now),
            "endsAt": iso(now + LASTS_FOR),
            "createdBy": AUTHOR,
            "comment": "Someone has acknowledged or snoozed this in Headwater.",
        }
        if not (found := _of(ours, labels)):
            await request("POST", endpoint, body)
        elif parse_time(found[0].ends_at) < now + RENEW_WITHIN:
            await request("POST", endpoint, body | {"id": found[0].id, "startsAt": found[0].starts_at})


def _matched(labels: Labels) -> Labels:
    """An empty value matches an alert without that label, so a later call is not silenced with the first."""
    return {name: labels.get(name, "") for name in ("source", "page", "severity", "call")}


def _of(silences: list[_Silence], labels: Labels) -> list[_Silence]:
    return [each for each in silences if {one.name: one.value for one in each.matchers} == _matched(labels)]
