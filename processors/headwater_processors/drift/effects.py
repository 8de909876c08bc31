"""How large a shift is, in units of the smallest one worth a finding."""

import math
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from headwater_schemas.drift import Metric
from headwater_schemas.rules.drift import DriftRules

_MIN_TOKENS = 5.0
_MIN_COUNT = 0.2


class Scale(Struct, frozen=True, array_like=True, gc=False):
    """A shift matters once it is both `relative` and `absolute` in size."""

    relative: float
    absolute: float
    # Amounts have heavy tails. Shares and counts do not, and their rare values are the ones that matter.
    trimmed: bool

    def typical(self, values: Sequence[float]) -> float:
        """The mean; for amounts, that of the middle 70%."""
        if self.trimmed and (cut := len(values) * 3 // 20):
            values = sorted(values)[cut:-cut]
        return sum(values) / len(values)

    def effect(self, before: float, after: float) -> float:
        """Signed. Halving and doubling are the same size."""
        sizes = [abs(after - before) / self.absolute] if self.absolute else []
        if self.relative and min(before, after) > 0:
            sizes.append(abs(math.log(after) - math.log(before)) / math.log1p(self.relative))
        return math.copysign(min([*sizes, 1000.0]), after - before) if after != before else 0.0

    def margin(self, center: float, direction: int) -> float:
        """The distance from `center` at which the effect is 1."""
        share = self.relative if direction > 0 else self.relative / (1 + self.relative)
        return max(abs(center) * share, self.absolute)


@lru_cache(maxsize=1024)
def scale_of(metric: Metric, rules: DriftRules) -> Scale:
    if metric.unit in ("share", "score"):
        is_failure = metric.role == "outcome" or (metric.role == "cause" and metric.worse)
        return Scale(0.0, rules.min_share_effect * (1 if is_failure else 2), trimmed=False)
    if metric.unit == "count":
        return Scale(rules.min_effect, _MIN_COUNT, trimmed=False)
    floor = {"tokens": _MIN_TOKENS, "ms": rules.min_time_effect_ms}.get(metric.unit, 0.0)
    return Scale(rules.min_effect, 0.0 if metric.name == "ms_per_token" else floor, trimmed=True)
