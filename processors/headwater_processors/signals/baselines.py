"""What is usual for one measure in one cell, whatever the version and the tenant."""

from msgspec import Struct, field

# The older half is forgotten only when there is both this much of it and it spans this long.
_REMEMBERED = 1000
_REMEMBERED_SECONDS = 86_400.0


class Baseline(Struct, array_like=True, gc=False):
    since: float
    # Of 1 and y, and for a level also of y², x, x² and xy.
    sums: list[float] = field(default_factory=lambda: [0.0] * 6)
    halved_at: float = 0.0
    seen_at: float = 0.0

    def learn(self, sums: list[float], at: float) -> None:
        own = self.sums
        for place, value in enumerate(sums):
            own[place] += value
        if own[0] > _REMEMBERED and at - max(self.since, self.halved_at) > _REMEMBERED_SECONDS:
            self.sums, self.halved_at = [value / 2 for value in own], at

    def share(self) -> float:
        return min(1.0, self.sums[1] / self.sums[0]) if self.sums[0] else 0.0

    def level(self, x: float) -> tuple[float, float]:
        """The mean and variance of y at this x. An answer twice as long takes at most twice the time."""
        count, y, yy, sum_x, xx, xy = self.sums
        mean_x, mean_y = sum_x / count, y / count
        variance, variance_x = yy / count - mean_y**2, xx / count - mean_x**2
        if not sum_x:
            return mean_y, variance
        covariance = xy / count - mean_x * mean_y
        # Where the answers have all been of one length, the slope is taken to be near 1.
        slope = min(1.0, max(0.0, (covariance + 0.02) / (variance_x + 0.02)))
        return mean_y + slope * (x - mean_x), variance - 2 * slope * covariance + slope**2 * variance_x
