"""The `drift` section. It applies to a project; `ignore` and the minimum effects can also be set for an agent."""

from typing import Annotated

from msgspec import Meta

from headwater_schemas.drift import POSITION
from headwater_schemas.durations import Duration
from headwater_schemas.rules.section import Thresholds


class DriftRules(Thresholds, kw_only=True, frozen=True):
    # The smallest shift worth a finding: relative for amounts, in points for shares and scores.
    min_effect: Annotated[float, Meta(gt=0, le=100)] = 0.3
    min_share_effect: Annotated[float, Meta(gt=0, le=1)] = 0.05
    min_time_effect_ms: Annotated[float, Meta(ge=0)] = 50
    # The log likelihood ratio needed beyond the log of the number of series.
    evidence: Annotated[float, Meta(ge=3, le=50)] = 7.5
    # Metrics that raise no signal. They are still stored.
    ignore: tuple[str, ...] = ()
    # A shift that harms no outcome becomes the new level after this long.
    settle_after: Duration = Duration(3 * 86400)
    # Runs that arrive this long after they ended are backfill, and page nobody.
    historic_after: Duration = Duration(3600)
    max_series: Annotated[int, Meta(ge=50)] = 5000

    def __post_init__(self) -> None:
        for name in self.ignore:
            if not any(name in metrics for metrics in POSITION.values()):
                raise ValueError(f"{name!r} is not a drift metric")
