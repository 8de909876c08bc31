"""Calls and runs, summed into small windows in the stage that sees each run whole."""

from headwater_processors.activity.processor import ActivityProcessor

__all__ = ["ActivityProcessor"]
