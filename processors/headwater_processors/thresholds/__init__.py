"""Limits that users set on any drift metric, or on the ratio of two."""

from headwater_processors.thresholds.processor import ThresholdProcessor

__all__ = ["ThresholdProcessor"]
