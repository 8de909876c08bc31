"""Score goal alignment in a thread, so that the embedding model never delays a detector."""

import logging
import queue
import threading
from collections.abc import Callable, Iterable

from headwater_pipeline.alignment.scorer import UNAVAILABLE, load_scorer
from headwater_pipeline.metrics.pipeline import ALIGNMENT_SKIPPED
from headwater_processors.processor import Output
from headwater_schemas.event import Event
from headwater_schemas.record import AlignmentRequest

log = logging.getLogger(__name__)

_MAX_WAITING = 2000
_BATCH = 16


class AlignmentQueue:
    """`answer` is called from the thread. A request that finds the queue full is skipped and counted."""

    def __init__(self, answer: Callable[[list[Event]], object]) -> None:
        self._answer = answer
        self._waiting: queue.Queue[AlignmentRequest] = queue.Queue(_MAX_WAITING)
        self._thread: threading.Thread | None = None

    def submit(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            if isinstance(output, AlignmentRequest):
                if self._thread is None:
                    self._thread = threading.Thread(target=self._work, name="alignment", daemon=True)
                    self._thread.start()
                try:
                    self._waiting.put_nowait(output)
                except queue.Full:
                    ALIGNMENT_SKIPPED.inc()

    def _work(self) -> None:
        scorer = load_scorer()
        if scorer is None:
            log.warning("%s", UNAVAILABLE)
        last_complaint = ""
        while True:
            batch = [self._waiting.get()]
            while len(batch) < _BATCH and not self._waiting.empty():
                batch.append(self._waiting.get())
            try:
                if scorer is not None:
                    self._answer(scorer.score(batch))
                    continue
            except Exception as error:
                if str(error) != last_complaint:
                    last_complaint = str(error)
                    log.error("Goal alignment is not being scored: %s", error)
            ALIGNMENT_SKIPPED.inc(len(batch))
