"""How long a span waits for others that could change its meaning."""

from dataclasses import dataclass
from typing import Final

from headwater_processors.traces.state import Project, Trace
from headwater_schemas.event import Event
from headwater_schemas.span import Span

# Spans of one moment differ by this much: some SDKs keep whole milliseconds, and threads race to the exporter.
CLOCK_SLACK: Final = 0.002
# For spans that were sent at about the same moment.
BRIEF: Final = 2.0
# For a request that was overtaken: until the project has been quiet for longer than exporters hold a batch (5 s),
# or in a busy project, for this long. A project that has just shown disorder gets the longer wait below.
QUIET: Final = 7.0
OVERTAKEN: Final = 20.0
# For an ancestor that is still running. A file can afford to wait for longer, as its end releases everything.
RUNNING: Final = 45.0
RUNNING_IN_FILE: Final = 3600.0
# How long a project is expected to go on sending in a way that it has shown.
HABIT: Final = 3600.0


class NotYet(Exception):
    """The span must wait. It is raised before anything is put out, so that trying again is safe."""


def wait_unless(ready: object) -> None:
    if not ready:
        raise NotYet


@dataclass(slots=True)
class Visit:
    """One look at a trace. If it is `final`, nothing waits."""

    project: Project
    trace: Trace
    now: float
    from_file: bool
    final: bool
    out: list[Event]
    # Set where only time, or a new span of this trace, can move it on. Otherwise it is looked at every second.
    idle_until: float = 0.0

    def brief_wait_over(self, arrived: float) -> bool:
        return self.final or self.now >= arrived + BRIEF

    def stragglers_in(self, arrived: float) -> bool:
        """Whether every span that had ended by then has had its chance to arrive."""
        if self.final or self.from_file:
            return self.brief_wait_over(arrived)
        return self.now >= self._stragglers_due(arrived)

    def rest_until_stragglers_in(self, arrived: float) -> bool:
        """As `stragglers_in`, for a trace that waits for nothing else."""
        if self.stragglers_in(arrived):
            return True
        self.idle_until = 0.0 if self.from_file else self._stragglers_due(arrived)
        return False

    def _stragglers_due(self, arrived: float) -> float:
        longest = RUNNING if self.now < self.project.last_disorder + RUNNING else OVERTAKEN
        return min(self.project.last_arrived + QUIET, arrived + longest)

    def descendants_in(self, span: Span) -> bool:
        """If not, the trace must wait."""
        if self.from_file:
            return True
        return self.brief_wait_over(span.arrived) if span.whole else self.rest_until_stragglers_in(span.arrived)

    def long_wait_over(self, arrived: float) -> bool:
        return self.final or self.now >= arrived + (RUNNING_IN_FILE if self.from_file else RUNNING)

    def labels_in(self, arrived: float) -> bool:
        """Many applications label only the outermost span, which comes last."""
        if self.trace.root is not None or self.trace.entered or self.final:
            return True
        if self.from_file:
            return self.long_wait_over(arrived)
        return self.now >= min(arrived + OVERTAKEN, self.project.last_late_label + HABIT)

    def logs_in(self, arrived: float) -> bool:
        """Log records have an exporter of their own."""
        return self.from_file or self.now >= self.project.last_logged_answer + HABIT or self.stragglers_in(arrived)

    def rest_in(self, arrived: float) -> bool:
        """Whether to stop waiting for a span that ends later. Once the root is here, it can only be a straggler."""
        root = self.trace.root
        if root is not None and self.from_file:
            return self.brief_wait_over(root.arrived)
        return self.long_wait_over(arrived) or (root is not None and self.now >= self.project.last_arrived + QUIET)
