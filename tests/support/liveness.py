"""Drive the liveness processor as the engine does."""

from headwater_processors.liveness import LivenessProcessor
from headwater_processors.processor import Placement
from headwater_schemas.event import Event
from headwater_schemas.rules import parse_rules
from headwater_schemas.times import parse_time

# A Wednesday.
NOON = parse_time("2027-02-10T12:00:00Z")


def event(at, type="action", arrived=None, **fields):
    """An event of clerk/invoice. Times are seconds after NOON."""
    fields = {"agent": "clerk", "capability": "invoice"} | fields
    return Event(ts=NOON + at, type=type, arrived=NOON + (at if arrived is None else arrived), **fields)


def check(**rules):
    return {"agent": "clerk", "capability": "invoice"} | rules


class Stream:
    """A processor that first held its rules at NOON + `since`, or one over a file if that is None."""

    def __init__(self, *checks, since=0, placement=None, **defaults):
        self.placement = placement or Placement()
        self.processor = LivenessProcessor(self.placement)
        self.outputs = []
        self.configure(*checks, since=since, **defaults)

    def configure(self, *checks, since, **defaults):
        self.rules = parse_rules({"defaults": defaults} | ({"checks": list(checks)} if checks else {}))
        self.since = None if since is None else NOON + since
        self.processor.configure(self.rules, self.since)
        self.outputs += self.processor.drain()

    def send(self, *events):
        """Each event between two ticks."""
        for each in events:
            self.processor.tick(each.arrived - 1e-6)
            self.processor.process([each])
            self.processor.tick(each.arrived)
        self.outputs += self.processor.drain()

    def tick(self, at):
        """Returns the keys that are then open."""
        self.processor.tick(NOON + at)
        self.outputs += self.processor.drain()
        return sorted(finding.key for finding in self.open)

    def finish(self, at):
        self.tick(at)
        self.processor.finish(NOON + at)
        return self.tick(at)

    def restart(self, at=None):
        snapshot = self.processor.snapshot()
        self.processor = LivenessProcessor(self.placement)
        self.processor.restore(snapshot)
        self.processor.configure(self.rules, self.since if at is None else NOON + at)

    @property
    def findings(self):
        return list({finding.id: finding for finding in self.outputs}.values())

    @property
    def open(self):
        return [finding for finding in self.findings if finding.resolved_at is None]
