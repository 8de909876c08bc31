"""Monitors and budgets. The runs stage adds events up, and the project's stage judges the sums."""

from headwater_processors.monitors.processor import MonitorProcessor
from headwater_processors.monitors.tallies import TallyProcessor

__all__ = ["MonitorProcessor", "TallyProcessor"]
