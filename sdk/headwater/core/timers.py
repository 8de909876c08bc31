"""Work that is put off for a moment, in the hope that it will not be needed."""

import threading
import time
from collections.abc import Callable, Hashable

from headwater.core import lifecycle
from headwater.core.safety import harmless

TICK_SECONDS = 0.25

_waiting: dict[Hashable, tuple[float, Callable[[], object]]] = {}
_started = False


def later(key: Hashable, seconds: float, callback: Callable[[], object]) -> None:
    """Call this on another thread after that long, or at a flush or exit. It replaces what waits under the key."""
    _waiting[key] = (time.monotonic() + seconds, callback)
    if not _started:
        _start()


def cancel(key: Hashable) -> bool:
    """False if nothing waits under the key, as when it has been called."""
    return _waiting.pop(key, None) is not None


def run_due(now: float = float("inf")) -> None:
    for key, (due, _) in _waiting.copy().items():
        if due <= now and (taken := _waiting.pop(key, None)):
            harmless(taken[1])()


@harmless
def _start() -> None:
    global _started
    _started = True
    # Not the sender's thread: that one takes no lock, so that a signal handler can always flush.
    threading.Thread(target=_tick, name="headwater-timers", daemon=True).start()


def _tick() -> None:
    while True:
        time.sleep(TICK_SECONDS)
        run_due(time.monotonic())


def _start_afresh() -> None:
    global _started
    _started = False
    _waiting.clear()


lifecycle.after_fork(_start_afresh)
