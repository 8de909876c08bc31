"""OpenTelemetry traces: reading OTLP in every dialect that we know, and writing stored runs as OTLP."""

from headwater_pipeline.ingest.otlp.requests import MalformedRequest, decode_request, is_otlp, parse_request, read_spans

__all__ = ["MalformedRequest", "decode_request", "is_otlp", "parse_request", "read_spans"]
