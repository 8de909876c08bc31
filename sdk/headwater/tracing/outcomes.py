"""Say how something ended: well, with an error of some class, or by an exception that only steers."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any, TypeVar

from headwater.core.safety import text_of
from headwater.delivery import client

E = TypeVar("E", bound=type[BaseException])

MAX_DETAIL_LENGTH = 300
CANCELLED = "cancelled"

# By class name, so that no framework has to be imported.
_REASON_BY_NAME = {
    "GraphInterrupt": "paused",
    "NodeInterrupt": "paused",
    "HumanFeedbackPending": "paused",
    "ApprovalRequired": "paused",
    "CallDeferred": "paused",
    "ParentCommand": "handoff",
    "GraphBubbleUp": "control_flow",
    "GeneratorExit": "closed",
    "StopIteration": "closed",
    "StopAsyncIteration": "closed",
    "CancelledError": CANCELLED,
    "KeyboardInterrupt": CANCELLED,
}
_registered: set[type[BaseException]] = set()
_SECRET = re.compile(r"\bsk-[\w*-]{8,}|(?<=Bearer )\S+|(?<=://)[^/\s@]+(?=@)|(?:(?<=key=)|(?<=token=))[^&\s]+")
_MASKED_DETAIL = "_headwater_detail"


def control_flow(kind: E) -> E:
    """Declare that an exception class, with its subclasses, steers a run and is no failure. Also a decorator."""
    _registered.add(kind)
    return kind


def steering_reason(error: BaseException) -> str | None:
    """Why this exception is no failure, or None if it is one."""
    if isinstance(error, BaseExceptionGroup):
        reasons = [steering_reason(inner) for inner in error.exceptions]
        return reasons[0] if all(reasons) else None
    if isinstance(error, SystemExit):
        return None if error.code else "exit"
    for kind in type(error).__mro__:
        if kind in _registered:
            return "control_flow"
        if kind.__name__ in _REASON_BY_NAME:
            return _REASON_BY_NAME[kind.__name__]
    return None


def outcome(error: BaseException | None, private: Iterable[str] = ()) -> dict[str, Any]:
    """The fields that describe an ending. Cancelled work neither succeeded nor failed, so it has no status.

    Texts in `private` are masked in the error's message, here and in every span that the error goes on to end.
    """
    if error is None:
        return {"status": "ok"}
    if reason := steering_reason(error):
        return {"reason": reason} if reason == CANCELLED else {"status": "ok", "reason": reason}
    while isinstance(error, BaseExceptionGroup):
        error = next(inner for inner in error.exceptions if not steering_reason(inner))
    detail = original = getattr(error, _MASKED_DETAIL, None) or text_of(error)
    if not client.settings().content:
        for text in private:
            detail = detail.replace(text, "***")
    if detail != original:
        with contextlib.suppress(Exception):
            setattr(error, _MASKED_DETAIL, detail)
    return {"status": "error", "error_class": type(error).__name__, "detail": safe_detail(detail)}


def safe_detail(message: str) -> str | None:
    return _SECRET.sub("***", message[: 4 * MAX_DETAIL_LENGTH])[:MAX_DETAIL_LENGTH] or None
