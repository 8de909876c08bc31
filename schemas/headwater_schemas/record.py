"""Everything that a stage puts out besides findings and events."""

from typing import ClassVar

from msgspec import Struct

from headwater_schemas.event import Event
from headwater_schemas.finding import Finding
from headwater_schemas.times import parse_time


class Record(Struct, kw_only=True, tag=True, tag_field="record"):
    """A subclass with a `TABLE` is stored there, its fields matched to columns by name.

    A record may be written twice, so its table is a ReplacingMergeTree whose key identifies it.
    """

    TABLE: ClassVar[str | None] = None

    project: str


class Rejected(Record, kw_only=True):
    """Input that was set aside."""

    TABLE = "rejected_stored"

    id: str
    arrived: float
    source: str
    line: int
    reason: str
    raw: str
    size: int


class Notice(Record, kw_only=True):
    """A `change` or `accept` event, passed from the runs stage to the drift stage."""

    arrived: float
    event: Event


class Found(Record, kw_only=True):
    """A revision of a finding, on its way to a stage that takes findings."""

    arrived: float
    finding: Finding

    @classmethod
    def of(cls, finding: Finding) -> "Found":
        return cls(
            project=finding.project, arrived=parse_time(finding.updated_at or finding.opened_at), finding=finding
        )


class AlignmentRequest(Record, kw_only=True):
    """Asks for a step's alignment with its run's goal. The answer, if any, is an `alignment` event with this id."""

    id: str
    ts: float
    run_id: str
    agent: str
    goal: str
    summary: str
