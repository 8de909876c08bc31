"""A model call outside any run is a run of its own, together with its client's retries."""

from datetime import UTC, datetime
from typing import Any

from headwater.core import lifecycle, timers
from headwater.core.position import Position
from headwater.delivery import client
from headwater.tracing.spans import Run

RETRY_SECONDS = 20  # The longest that the clients wait between tries, unless the provider asks for more.
_RETRIED = ("rate_limit", "quota", "overloaded", "server_error", "timeout", "connection")

_failed: dict[object, list["LoneCall"]] = {}


class LoneCall(Run):
    tells_interceptors = False  # A recording takes such calls as the program's.
    _key: object

    @classmethod
    def of(
        cls, position: Position, task_type: str, prompt_hash: object, attempt: int, labels: dict[str, Any]
    ) -> "LoneCall":
        key = (position.agent, prompt_hash)
        with lifecycle.lock:
            for waiting in _failed.get(key, ()) if attempt > 1 else ():
                if timers.cancel(waiting):
                    waiting._stop_waiting()
                    return waiting
        run = cls(client.settings().labels.get("task_type", task_type), parent=position, **labels | position.run_labels)
        run._key = key
        return run

    def end(self, ending: dict[str, Any]) -> None:
        if ending.get("error_class") not in _RETRIED or client.muted:
            # An answer that was cut off before it began still fails the run.
            self.close(**{} if self.lost_answer else ending)
            return
        ending = {**ending, "ts": datetime.now(UTC), "duration_ms": self.elapsed_ms()}

        def give_up() -> None:
            self._stop_waiting()
            self.close(**ending)

        with lifecycle.lock:
            _failed.setdefault(self._key, []).append(self)
            timers.later(self, RETRY_SECONDS, give_up)

    def _stop_waiting(self) -> None:
        with lifecycle.lock:
            _failed[self._key].remove(self)
            if not _failed[self._key]:
                del _failed[self._key]


lifecycle.after_fork(_failed.clear)
lifecycle.at_exit(timers.run_due)  # Before open runs are ended as terminated.
