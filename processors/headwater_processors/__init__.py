"""Detectors as pure state machines: events and ticks in, findings out."""
