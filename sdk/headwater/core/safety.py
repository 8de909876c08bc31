"""Keep the SDK's own trouble out of its host: it is logged, sparingly, and never raised."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

REPEAT_SECONDS = 60
_logger = logging.getLogger("headwater")
_last_warned: dict[str, float] = {}


def warn(topic: str, message: str) -> None:
    """Log a warning, at most once a minute for each topic. Topics must come from a fixed set."""
    now = time.monotonic()
    if topic not in _last_warned or now - _last_warned[topic] >= REPEAT_SECONDS:
        _last_warned[topic] = now
        with contextlib.suppress(Exception):  # The host's log handlers can fail too.
            _logger.warning("headwater: %s", message)


def report_failure(where: str, error: Exception) -> None:
    warn(where, f"{where} failed and was skipped: {type(error).__name__}: {text_of(error)[:200]}")


def harmless(function: Callable[P, T]) -> Callable[P, T | None]:
    """Make a function log its exceptions and return None."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            report_failure(function.__qualname__, error)
            return None

    return guarded


def text_of(value: object) -> str:
    """`str(value)` as valid Unicode, even when `__str__` raises."""
    try:
        return str(value).encode(errors="backslashreplace").decode()
    except Exception:
        return f"<{type(value).__name__}>"
