"""Drift: shifts in how agents, handoffs and routes behave, traced to their source. docs/drift.md has the method."""

from headwater_processors.drift.processor import DriftProcessor

__all__ = ["DriftProcessor"]
