"""A detector, the incident stage and a notifier, on one clock that the test moves. Every warning pages."""

import asyncio
import time

from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.alerts.notifier import Notifier
from headwater_pipeline.engine.topology import as_item
from headwater_processors.findings import FindingBook
from headwater_processors.incidents import IncidentProcessor
from headwater_processors.processor import Placement
from headwater_schemas.event import Event
from headwater_schemas.record import Notice
from headwater_schemas.rules import parse_rules


class Paging:
    def __init__(self, loop, rules=None, **destinations):
        self.loop = loop
        self.now = time.time()
        self.book = FindingBook()
        self.rules = parse_rules({"notify": {"page": "warn"}} | (rules or {}))
        self.destinations = Destinations(public_url="https://headwater.example/", **destinations)
        self.notifier = Notifier(self.destinations)
        self.incidents = IncidentProcessor(Placement())
        self.configure(self.rules)

    def configure(self, rules):
        self.rules = rules
        self.notifier.configure(rules, self.now)
        self.incidents.configure(rules, self.now)

    def take(self, items):
        self.incidents.process([as_item(item) for item in items])
        self.incidents.tick(self.now)
        self.notifier.process([*items, *self.incidents.drain()])

    def triage(self, incident_id, action, project="default", **fields):
        event = Event(ts=self.now, agent="-", type="triage", project=project, id=incident_id, action=action, **fields)
        self.take([Notice(project=project, arrived=self.now, event=event)])

    def report(self, key, code="silent", severity="alert", project="default", **fields):
        fields = {"detail": f"About {key}.", "data": {}, "agent": "clerk"} | fields
        finding = self.book.report(project, key, code=code, severity=severity, at=self.now, **fields)
        self.take(self.book.drain())
        return finding

    def report_run(self, run_id, code="retry_loop", tool="search", **fields):
        return self.report(f"{run_id}/{code}/{tool}", code, run_id=run_id, data={"tool": tool}, **fields)

    def report_drift(self, root, path, code="agent_drift", **fields):
        return self.report("drift/1", code, agent=root.split("->")[0], data={"root": root, "path": path}, **fields)

    def resolve(self, finding, why=None):
        self.book.resolve(finding.project, finding.key, self.now, why)
        self.take(self.book.drain())

    def deliver(self, after=0.0, settle=True):
        self.now += after
        self.take([])
        self.loop.run(self.notifier.deliver(self.now))
        if settle:
            self.loop.run(self.notifier.settle())

    def idle(self, seconds):
        self.loop.run(asyncio.sleep(seconds))

    def restart(self, destinations=None):
        snapshot, incidents = self.notifier.snapshot(), self.incidents.snapshot()
        self.incidents = IncidentProcessor(Placement())
        self.incidents.restore(incidents)
        self.notifier = Notifier(destinations or self.destinations)
        self.notifier.restore(snapshot)
        self.configure(self.rules)
