"""What is watched with no rules: failures, latency, silence, spend, flags and scores, each with its cause."""

from headwater_processors.signals.watch import Signals, SignalsState

__all__ = ["Signals", "SignalsState"]
