"""What a replay raises."""


class RecordingError(ValueError):
    """A recording cannot be found, read or used. The message says why."""


class Diverged(BaseException):
    """The application made a call that the recording cannot answer.

    It is no `Exception`, so it passes through clients and applications that retry or wrap whatever they catch.
    """


class ContextOverflow(Exception):
    """What a `headwater.model` function raises when its input does not fit a `ContextTruncation`."""
