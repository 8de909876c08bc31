"""A simulated team of agents that goes wrong, for `headwater demo`, tests and benchmarks."""

from headwater_pipeline.demo.script import PROJECT
from headwater_pipeline.demo.timeline import BAD_LINES, RULES, history, live

__all__ = ["BAD_LINES", "PROJECT", "RULES", "history", "live"]
