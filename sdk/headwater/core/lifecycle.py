"""Get a last word in before the process ends, however it ends, and start afresh after a fork."""

import atexit
import contextlib
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

from headwater.core.safety import harmless

# The SDK's only lock. Finalizers and signal handlers emit in the middle of other code, so two locks could be taken
# in either order. A forked child gets a new one: always write `lifecycle.lock`.
lock = threading.RLock()

_last_words: list[Callable[[], object]] = []
_watching = False


def after_fork(reset: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def at_exit(callback: Callable[[], object]) -> None:
    """Call this when the process is certain to end. Later callbacks come first."""
    _last_words.insert(0, harmless(callback))


def _say_last_words() -> None:
    for callback in _last_words:
        callback()


def _renew_lock() -> None:
    global lock
    lock = threading.RLock()


after_fork(_renew_lock)
atexit.register(_say_last_words)


def watch_for_exit(flush: Callable[[], object]) -> None:
    """Cover the two ways out that skip `atexit`: SIGTERM, and the `os._exit` of forked workers."""
    global _watching
    if not _watching:
        _watching = True
        _wrap_hard_exit()
    previous = signal.getsignal(signal.SIGTERM)
    if previous not in (None, signal.SIG_IGN) and not isinstance(previous, _Terminate):
        with contextlib.suppress(ValueError):  # Only the main thread may set a handler.
            signal.signal(signal.SIGTERM, _Terminate(previous, flush))


def _wrap_hard_exit() -> None:
    hard_exit = os._exit

    def _exit(status: int) -> NoReturn:
        try:
            _say_last_words()
        finally:
            hard_exit(status)

    # Pickled by name, as when `os._exit` is a process's target, it must be found as itself.
    _exit.__module__, _exit.__qualname__ = "os", "_exit"
    os._exit = _exit


class _Terminate:
    """A SIGTERM handler that flushes, then does what would have happened without it."""

    def __init__(self, previous: object, flush: Callable[[], object]) -> None:
        self._previous = previous
        self._flush = harmless(flush)  # gevent, for one, lets no handler wait.

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if callable(self._previous):
            self._flush()
            self._previous(number, frame)
        elif signal.getsignal(number) is self:
            signal.signal(number, signal.SIG_DFL)
            _say_last_words()
            os.kill(os.getpid(), number)
        else:  # A later handler chains to this one, and ending the process is its decision.
            self._flush()
