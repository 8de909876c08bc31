"""Runs: assembling them from their events, their failure modes, and their summaries."""

from headwater_processors.runs.anomalies import AnomalyProcessor
from headwater_processors.runs.processor import RunsProcessor

__all__ = ["AnomalyProcessor", "RunsProcessor"]
