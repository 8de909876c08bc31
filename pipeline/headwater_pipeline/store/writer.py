"""Insert for a sink: a store that is away is waited for, and a row that it can never take is set aside."""

import logging
import re
import time
from collections.abc import Callable

from xxhash import xxh3_64_hexdigest

from headwater_pipeline.ingest.dead_letters import set_aside
from headwater_pipeline.metrics.pipeline import SINK_FAILURES, SINK_ROWS, SINK_STALLED
from headwater_pipeline.store.block_reader import Reader
from headwater_pipeline.store.rows import EVENTS_TABLE
from headwater_pipeline.store.store import Store, StoreError
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import Event

log = logging.getLogger(__name__)

# ClickHouse names the row when, and only when, it cannot read the data.
_BAD_ROW = re.compile(r"\(at row \d+\)")
_BAD_DATA = re.compile(
    r"\((CANNOT_(READ_ALL_DATA|PARSE_\w+|CONVERT_TYPE|INSERT_NULL_\w+)|ATTEMPT_TO_READ_AFTER_EOF|INCORRECT_DATA"
    r"|TYPE_MISMATCH|UNKNOWN_TYPE|TOO_LARGE_(STRING|ARRAY)_SIZE|DECIMAL_OVERFLOW|VALUE_IS_OUT_OF_RANGE_OF_DATA_TYPE"
    r"|ARGUMENT_OUT_OF_BOUND|SIZES_OF_ARRAYS_DONT_MATCH|TOO_DEEP_RECURSION|VIOLATED_CONSTRAINT)\)"
)
# No row is at fault, and fewer at a time may do.
_TOO_MUCH = re.compile(r"Too many partitions for single INSERT|\(MEMORY_LIMIT_EXCEEDED\)|HTTP status 413")

# Wide tables take many times the size of their rows' JSON while they are inserted.
_INSERT_BYTES = 4 * 1024 * 1024

_Insert = Callable[[str, list[bytes]], None]


def _given_fields(blocks: list[bytes]) -> list[str] | None:
    """Most fields are in no event, and ClickHouse fills them in far less memory if it is told so."""
    try:
        given = {name for block in blocks for name in Reader(block).column_names()}
    except (ValueError, IndexError, OverflowError):
        return None
    # A later field that only some of the blocks have gets its default, which reads `extra`.
    return [name for name in Event.__struct_fields__ if name in given or name == "extra"] if given else None


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._failing_since: dict[str, float] = {}
        SINK_STALLED.set_function(lambda: time.time() - min(self._failing_since.values(), default=time.time()))

    def try_insert(self, table: str, json_lines: bytes) -> bool:
        """Blocks. False means that the same rows should be tried again later."""
        return self._try(self._insert_in_pieces, table, [json_lines])

    def try_insert_columns(self, table: str, blocks: list[bytes]) -> bool:
        """The same, for blocks of columns."""
        return self._try(self._insert_columns, table, blocks)

    def _try(self, insert: _Insert, table: str, pieces: list[bytes]) -> bool:
        try:
            insert(table, pieces)
        except StoreError as error:
            SINK_FAILURES.inc()
            self._store.failing[table] = f"{error!s:.300}"
            if table not in self._failing_since:
                self._failing_since[table] = time.time()
                log.error("Cannot write to %s, and will keep trying: %.500s", table, error)
            return False
        self._store.failing.pop(table, None)
        if self._failing_since.pop(table, None):
            log.info("Writing to %s again", table)
        return True

    def _insert_in_pieces(self, table: str, blocks: list[bytes]) -> None:
        for json_lines in blocks:
            start = 0
            while start < len(json_lines):
                end = json_lines.find(b"\n", start + _INSERT_BYTES) + 1 or len(json_lines)
                self._insert_lines(table, [json_lines[start:end]])
                start = end

    def _insert_lines(self, table: str, pieces: list[bytes]) -> None:
        json_lines = b"".join(pieces)
        try:
            self._store.insert(table, json_lines)
            SINK_ROWS.labels(table).inc(json_lines.count(b"\n"))
        except StoreError as error:
            self._in_halves(self._insert_lines, table, json_lines.splitlines(keepends=True), "row", error)

    def _insert_columns(self, table: str, blocks: list[bytes]) -> None:
        try:
            self._store.insert_columns(table, blocks, _given_fields(blocks) if table == EVENTS_TABLE else None)
            SINK_ROWS.labels(table).inc(sum(Reader(block).rows for block in blocks))
        except StoreError as error:
            self._in_halves(self._insert_columns, table, blocks, "block", error)

    def _in_halves(self, insert: _Insert, table: str, pieces: list[bytes], what: str, error: StoreError) -> None:
        """Where the batch is at fault, try each half, until all is stored or a bad piece stands alone."""
        is_bad = _BAD_ROW.search(str(error)) or _BAD_DATA.search(str(error))
        is_too_much = _TOO_MUCH.search(str(error))
        if len(pieces) > 1 and (is_bad or is_too_much):
            insert(table, pieces[: len(pieces) // 2])
            insert(table, pieces[len(pieces) // 2 :])
        elif is_bad and "MEMORY_LIMIT" not in str(error):
            bad = BadInput(1, f"ClickHouse cannot store this {what}: {error!s:.300}", pieces[0])
            self._store.insert_outputs(set_aside([bad], table, xxh3_64_hexdigest(bad.raw), time.time()))
        else:
            raise error
