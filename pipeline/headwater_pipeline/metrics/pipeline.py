"""The pipeline's own metrics. Labels hold only stage, partition and table names."""

from prometheus_client import Counter, Gauge

_PLACE = ("stage", "partition")

EVENTS = Counter("headwater_events", "Events accepted")
REJECTED = Counter("headwater_rejected", "Inputs set aside as bad")
REPEATS = Counter("headwater_repeats", "Events dropped as repeats of an event_id", ("stage",))
DETECTOR_ERRORS = Counter("headwater_detector_errors", "Calls in which a detector raised", ("detector",))
RECORDS_LOST = Counter("headwater_records_lost", "Kafka records that were deleted before they were read", ("stage",))
OUTPUTS_CUT = Counter("headwater_outputs_cut", "Events and results that were cut to fit a Kafka record")
ALIGNMENT_SKIPPED = Counter("headwater_alignment_skipped", "Steps whose goal alignment was not scored")
CONSUMER_LAG = Gauge("headwater_consumer_lag", "Kafka records not yet read", _PLACE)
CLOCK_DELAY = Gauge("headwater_clock_delay_seconds", "How far a stage's clock is behind the wall clock", _PLACE)
CHECKPOINT_AGE = Gauge("headwater_checkpoint_age_seconds", "Time since the last checkpoint", _PLACE)
CHECKPOINT_BYTES = Gauge("headwater_checkpoint_bytes", "Size of the last checkpoint", _PLACE)
LONGEST_STANDSTILL = Gauge(
    "headwater_longest_standstill_seconds",
    "The longest that the worker's event loop has stood still since it became ready",
)
SINK_ROWS = Counter("headwater_sink_rows", "Rows written to ClickHouse", ("table",))
SINK_FAILURES = Counter("headwater_sink_failures", "Inserts that failed, to be tried again")
SINK_STALLED = Gauge("headwater_sink_stalled_seconds", "How long inserts have been failing")
RULES_VALID = Gauge("headwater_rules_valid", "0 while the rules file is invalid and the last good rules are in use")
RULES_VALID.set(1)


def count_detector_error(detector: str) -> None:
    DETECTOR_ERRORS.labels(detector).inc()


def forget_partition(stage: str, partition: int) -> None:
    """Stop reporting on a partition that another process now owns."""
    for gauge in (CONSUMER_LAG, CLOCK_DELAY, CHECKPOINT_AGE, CHECKPOINT_BYTES):
        gauge.remove(stage, str(partition))
