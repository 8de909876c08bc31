"""The two encodings of OTLP, read into raw spans and log records."""
