"""Insert for a sink: a store that is away is waited for, and a row that it can never take is set aside."""

import logging
import re
import time

from xxhash import xxh3_64_hexdigest

from headwater_pipeline.metrics.pipeline import SINK_FAILURES, SINK_ROWS, SINK_STALLED
from headwater_pipeline.rejects import set_aside
from headwater_pipeline.store.store import Store, StoreError
from headwater_schemas.decoding import BadInput

log = logging.getLogger(__name__)

# ClickHouse names the row when, and only when, it cannot read the data.
_BAD_ROW = re.compile(r"\(at row \d+\)")


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._failing_since: dict[str, float] = {}
        SINK_STALLED.set_function(lambda: time.time() - min(self._failing_since.values(), default=time.time()))

    def try_insert(self, table: str, json_lines: bytes) -> bool:
        """Blocks. False means that the same rows should be tried again later."""
        try:
            self._insert(table, json_lines)
        except StoreError as error:
            SINK_FAILURES.inc()
            if table not in self._failing_since:
                self._failing_since[table] = time.time()
                log.error("Cannot write to %s, and will keep trying: %.500s", table, error)
            return False
        if self._failing_since.pop(table, None):
            log.info("Writing to %s again", table)
        return True

    def _insert(self, table: str, json_lines: bytes) -> None:
        try:
            self._store.insert(table, json_lines)
            SINK_ROWS.labels(table).inc(json_lines.count(b"\n"))
        except StoreError as error:
            if not _BAD_ROW.search(str(error)):
                raise
            lines = json_lines.splitlines(keepends=True)
            if len(lines) > 1:
                self._insert(table, b"".join(lines[: len(lines) // 2]))
                self._insert(table, b"".join(lines[len(lines) // 2 :]))
            else:
                bad = BadInput(1, f"ClickHouse cannot store this row: {error!s:.300}", json_lines)
                self._store.insert_outputs(set_aside([bad], table, xxh3_64_hexdigest(json_lines), time.time()))
