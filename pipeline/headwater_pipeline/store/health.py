"""Count what a writer to the store does, and say once when it starts and stops failing."""

import logging
import time

from headwater_pipeline.metrics.pipeline import SINK_FAILURES, SINK_ROWS, SINK_STALLED
from headwater_pipeline.store.store import Store, StoreError

log = logging.getLogger(__name__)


class WatchedWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._failing_since: dict[str, float] = {}
        SINK_STALLED.set_function(lambda: time.time() - min(self._failing_since.values(), default=time.time()))

    def try_insert(self, table: str, json_lines: bytes) -> bool:
        """Blocks. False means that the same rows should be tried again later."""
        try:
            self._store.insert(table, json_lines)
        except StoreError as error:
            SINK_FAILURES.inc()
            if table not in self._failing_since:
                self._failing_since[table] = time.time()
                log.error("Cannot write to %s, and will keep trying: %.500s", table, error)
            return False
        if self._failing_since.pop(table, None):
            log.info("Writing to %s again", table)
        SINK_ROWS.labels(table).inc(json_lines.count(b"\n"))
        return True
