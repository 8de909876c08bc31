"""The processors behind monitors and budgets, joined as the engine joins them."""

from headwater_processors.monitors import MonitorProcessor, TallyProcessor
from headwater_processors.processor import Placement
from headwater_processors.runs import RunsProcessor
from headwater_schemas.finding import Finding
from headwater_schemas.record import Record
from headwater_schemas.rules import parse_rules
from tests.support.runs import START


class Monitors:
    """Runs are shared between two partitions. Times are seconds from START. With `restart`, state is restored often."""

    def __init__(self, restart=False, **rules):
        self.feeders = [kind(Placement()) for _ in range(2) for kind in (TallyProcessor, RunsProcessor)]
        self.judge, self.restart, self.outputs, self.clock = MonitorProcessor(Placement()), restart, [], 0.0
        self.configure(**rules)
        self.until(-1)

    def configure(self, **rules):
        self.rules = parse_rules(rules)
        for processor in (*self.feeders, self.judge):
            processor.configure(self.rules, START)
        return self

    def send(self, events):
        for event in sorted(events, key=lambda event: event.arrived):
            self.until(event.arrived - START - 1e-3)
            first = 2 * (sum((event.run_id or "").encode()) % 2)
            for processor in self.feeders[first : first + 2]:
                processor.process([event])
        return self

    def until(self, seconds):
        """A second at a time at first, as a stage's clock moves while something is under way."""
        steps = [self.clock + step for step in range(1, 9) if self.clock and self.clock + step < START + seconds]
        for now in [*steps, START + seconds]:
            if now > self.clock:
                self._tick(now)
        if self.restart:
            snapshots = [(type(each), each.snapshot()) for each in (*self.feeders, self.judge)]
            *self.feeders, self.judge = (kind(Placement()) for kind, _ in snapshots)
            for processor, (_, snapshot) in zip((*self.feeders, self.judge), snapshots, strict=True):
                processor.restore(snapshot)
                processor.configure(self.rules, START)
        return self

    def _tick(self, now):
        self.clock, records = now, []
        for processor in self.feeders:
            processor.tick(now)
            records += [each for each in processor.drain() if isinstance(each, Record)]
        self.judge.process(sorted(records, key=lambda record: record.arrived))
        self.judge.tick(now)
        self.outputs += self.judge.drain()

    @property
    def findings(self) -> list[Finding]:
        return list({finding.id: finding for finding in self.outputs}.values())

    @property
    def open(self):
        return {finding.key: finding.severity for finding in self.findings if not finding.resolved_at}
