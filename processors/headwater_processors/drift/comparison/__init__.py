"""Two versions side by side. Runs are compared within each task type, so a change in the mix is not a change."""

from headwater_processors.drift.comparison.differences import Difference
from headwater_processors.drift.comparison.samples import Measured
from headwater_processors.drift.comparison.verdict import ENOUGH_RUNS, Comparison, ConfigChange, Link, compare

__all__ = ["ENOUGH_RUNS", "Comparison", "ConfigChange", "Difference", "Link", "Measured", "compare"]
