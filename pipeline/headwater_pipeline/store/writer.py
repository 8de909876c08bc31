"""Insert for a sink: a store that is away is waited for, and a row that it can never take is set aside."""

import logging
import re
import time
from collections.abc import Callable

from xxhash import xxh3_64_hexdigest

from headwater_pipeline.columns.reading import Reader
from headwater_pipeline.metrics.pipeline import SINK_FAILURES, SINK_ROWS, SINK_STALLED
from headwater_pipeline.rejects import set_aside
from headwater_pipeline.store.store import Store, StoreError
from headwater_schemas.decoding import BadInput

log = logging.getLogger(__name__)

# ClickHouse names the row when, and only when, it cannot read the data.
_BAD_ROW = re.compile(r"\(at row \d+\)")
_BAD_BLOCK = re.compile(
    r"\((CANNOT_(READ_ALL_DATA|PARSE_\w+|CONVERT_TYPE)|ATTEMPT_TO_READ_AFTER_EOF|INCORRECT_DATA|TYPE_MISMATCH"
    r"|UNKNOWN_TYPE|TOO_LARGE_(STRING|ARRAY)_SIZE)\)"
)


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._failing_since: dict[str, float] = {}
        SINK_STALLED.set_function(lambda: time.time() - min(self._failing_since.values(), default=time.time()))

    def try_insert(self, table: str, json_lines: bytes) -> bool:
        """Blocks. False means that the same rows should be tried again later."""
        return self._try(table, lambda: self._insert(table, json_lines))

    def try_insert_columns(self, table: str, blocks: list[bytes]) -> bool:
        """The same, for blocks of columns."""
        return self._try(table, lambda: self._insert_columns(table, blocks))

    def _try(self, table: str, insert: Callable[[], None]) -> bool:
        try:
            insert()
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
                self._set_aside(table, json_lines, f"ClickHouse cannot store this row: {error!s:.300}")

    def _insert_columns(self, table: str, blocks: list[bytes]) -> None:
        try:
            self._store.insert_columns(table, blocks)
            SINK_ROWS.labels(table).inc(sum(Reader(block).rows for block in blocks))
        except StoreError as error:
            if not _BAD_BLOCK.search(str(error)):
                raise
            if len(blocks) > 1:
                self._insert_columns(table, blocks[: len(blocks) // 2])
                self._insert_columns(table, blocks[len(blocks) // 2 :])
            else:
                self._set_aside(table, blocks[0], f"ClickHouse cannot store this block: {error!s:.300}")

    def _set_aside(self, table: str, raw: bytes, reason: str) -> None:
        self._store.insert_outputs(set_aside([BadInput(1, reason, raw)], table, xxh3_64_hexdigest(raw), time.time()))
