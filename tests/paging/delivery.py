"""A dispatcher on a clock that the test moves, and incidents to give it."""

import time

import msgspec
from msgspec.structs import replace

from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.alerts.dispatcher import DeliveryState, Dispatcher
from headwater_processors.paging import Page
from headwater_schemas.finding import Finding
from headwater_schemas.incident import Cause, Entry, Evidence, Hurt, Incident
from headwater_schemas.rules import parse_rules
from headwater_schemas.times import iso

TITLE = "openai is failing"
TEXT = f"{TITLE}: 41 of 44 calls failed."


def incident_page(name="i1", severity="alert", project="default", text=TEXT, services=(), environment=None):
    now, cause = time.time(), Cause("provider", "openai")
    common = {"key": f"key-{name}", "code": "calls_failing", "severity": severity, "project": project}
    finding = Finding(id=f"f-{name}", opened_at=iso(now), detail="The finding's own words.", **common)
    incident = Incident(
        id=name,
        cause=cause,
        latest_cause=cause,
        title=TITLE,
        text=text,
        latest_text=text,
        opened_at=iso(now),
        environment=environment,
        evidence=Evidence(hurt=Hurt(services=list(services))),
        **common,
    )
    return Page(id=name, key=incident.key, severity=severity, opened_at=now, finding=finding, incident=incident)


def after(page, action):
    """The page once someone has answered it, or it has spoken again or recovered."""
    if action == "recovered":
        return replace(page, resolved_at=time.time())
    state = {"ack": "acknowledged", "snooze": "snoozed", "woke": "open", "worse": "open"}[action]
    history = [*page.incident.history, Entry(iso(time.time()), action)]
    return replace(page, incident=replace(page.incident, state=state, history=history))


class Delivery:
    def __init__(self, loop, rules=(), **flags):
        self.loop, self.now, self.open = loop, time.time(), {}
        self.flags = Destinations(public_url="https://headwater.example", **flags)
        self.dispatcher = Dispatcher(self.flags)
        self.configure(rules)

    def configure(self, destinations):
        self.rules = parse_rules({"destinations": list(destinations)} if destinations else {})
        self.dispatcher.configure(self.rules)

    def tell(self, *pages, after=3.0):
        self.now += after
        self.open = {page.id: page for page in (*self.open.values(), *pages)}
        self.dispatcher.offer(pages, self.now)
        self.loop.run(self.dispatcher.send(self.now))
        self.loop.run(self.dispatcher.settle())

    def checkpoint(self):
        self.dispatcher.save(state := DeliveryState())
        return msgspec.msgpack.encode(state)

    def restart(self, checkpoint=None):
        state = msgspec.msgpack.decode(checkpoint or self.checkpoint(), type=DeliveryState)
        self.dispatcher = Dispatcher(self.flags)
        self.dispatcher.restore(state)
        self.dispatcher.configure(self.rules)
        self.dispatcher.offer([page for page in self.open.values() if page.resolved_at is None], self.now)
