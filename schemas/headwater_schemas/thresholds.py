"""Saved metrics: one series or the ratio of two, with a limit that alerts.

A definition travels as an `accept` event whose `id` is `threshold:NAME` and whose `params` hold it. With no `params`,
the event deletes it. So it is as durable as any event, and reaches whichever worker has the project.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from headwater_schemas.drift import SeriesName, component_label
from headwater_schemas.event import Number
from headwater_schemas.record import Record

EVENT_ID_PREFIX = "threshold:"
MAX_THRESHOLDS = 100

ThresholdName = Annotated[str, Meta(min_length=1, max_length=80)]


class Threshold(Struct, kw_only=True, forbid_unknown_fields=True, frozen=True):
    """Its value is the mean of `series` over the last `runs` runs; with `per`, its sum over the sum of `per`."""

    name: ThresholdName
    series: str
    per: str | None = None
    direction: Literal["above", "below"] = "above"
    # With None, the metric is saved but never alerts.
    limit: Number | None = None
    runs: Annotated[int, Meta(ge=1, le=1000)] = 20
    severity: Literal["alert", "warn", "info"] = "alert"

    def __post_init__(self) -> None:
        if any(name.metric.name == "conformance" for name in operands(self.series, self.per)):
            raise ValueError("conformance depends on a learned route, so only drift detection can judge it")


class SavedThreshold(Record, kw_only=True):
    """Put out when a definition takes effect, so that what is listed is what is judged."""

    TABLE = "thresholds_stored"

    name: str
    arrived: float
    # None once it is deleted.
    definition: Threshold | None


def operands(series: str, per: str | None) -> list[SeriesName]:
    """Raises ValueError."""
    names = [SeriesName.parse(each) for each in (series, per) if each is not None]
    if names[0].task_type != names[-1].task_type:
        raise ValueError("both sides of a ratio must be of one task type, since they are taken from the same runs")
    return names


def describe_metric(series: str, per: str | None) -> tuple[str, str]:
    """Its label and its unit. Raises ValueError."""
    names = operands(series, per)
    labels = [f"{component_label(each.component)}: " * (each.kind != "route") + each.metric.label for each in names]
    return " ÷ ".join(labels), "ratio" if per else names[0].metric.unit
