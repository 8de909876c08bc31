"""The traces stage: OpenTelemetry spans to events."""

from headwater_processors.traces.processor import TracesProcessor

__all__ = ["TracesProcessor"]
