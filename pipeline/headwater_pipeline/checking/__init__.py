"""The I/O around a one-off liveness check: the log, the webhook, its state file and the heartbeat."""

from headwater_pipeline.checking.log import check_log

__all__ = ["check_log"]
