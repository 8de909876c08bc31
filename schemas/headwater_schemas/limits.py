"""The limits on input. Past one, the input is set aside with a reason that names it."""

MAX_EVENT_BYTES = 256 * 1024
MAX_NESTING = 32
MAX_NAME_LENGTH = 256
MAX_NUMBER = 10**15
MAX_BODY_BYTES = 8 * 1024 * 1024
MAX_DECOMPRESSED_BYTES = 32 * 1024 * 1024
# Events and bad lines in one body or Kafka record.
MAX_PAYLOAD_VALUES = 200_000
# How many of them a reply lists. All are kept.
MAX_LISTED_REJECTS = 1000
# How much of a rejected input is kept.
MAX_REJECTED_BYTES = 1024 * 1024
