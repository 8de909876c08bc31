"""Rows on their way to the store. While it is away they wait on disk, so detection and paging go on."""

import asyncio
import time
from collections import defaultdict
from pathlib import Path

from headwater_pipeline.embedded.disk import write_atomically
from headwater_pipeline.store import Store
from headwater_pipeline.store.writer import Writer

_RETRY_SECONDS = 3.0
_FILES_A_FLUSH = 20


class Spool:
    def __init__(self, store: Store, directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        self._writer = Writer(store)
        self._directory = directory
        self._pending: dict[str, list[bytes]] = defaultdict(list)
        self._flushing = asyncio.Lock()
        self._retry_at: dict[str, float] = {}
        self.pending_bytes = 0

    def add(self, rows: dict[str, bytes]) -> None:
        for table, json_lines in rows.items():
            self._pending[table].append(json_lines)
            self.pending_bytes += len(json_lines)

    async def flush(self) -> None:
        """Make every row added so far durable, in the store or on disk. Raises OSError, keeping the rest."""
        async with self._flushing:
            for table, blocks in list(self._pending.items()):
                if count := len(blocks):
                    json_lines = b"".join(blocks)
                    await asyncio.to_thread(self._keep, table, json_lines)
                    del blocks[:count]
                    self.pending_bytes -= len(json_lines)
            if waiting := sorted(self._directory.glob("*.jsonl")):
                await asyncio.to_thread(self._catch_up, waiting)

    def _keep(self, table: str, json_lines: bytes) -> None:
        if not self._insert(table, json_lines):
            write_atomically(self._directory / f"{time.time_ns()}.{table}.jsonl", json_lines)

    def _catch_up(self, waiting: list[Path]) -> None:
        ready = [path for path in waiting if self._may_try(_table(path))]
        for path in ready[:_FILES_A_FLUSH]:
            if self._insert(_table(path), path.read_bytes()):
                path.unlink()

    def _may_try(self, table: str) -> bool:
        return time.monotonic() >= self._retry_at.get(table, 0)

    def _insert(self, table: str, json_lines: bytes) -> bool:
        if not self._may_try(table):
            return False
        stored = self._writer.try_insert(table, json_lines)
        if not stored:
            self._retry_at[table] = time.monotonic() + _RETRY_SECONDS
        return stored


def _table(path: Path) -> str:
    return path.stem.partition(".")[2]
