"""A partition's checkpoints in a Faust table: chunks first, the manifest last, so any size is atomic.

Each checkpoint has keys of its own, and the complete one that is furthest on wins. A worker that was paused
and has lost the partition can therefore add a checkpoint, but never damage or hide its successor's.
"""

import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, MutableMapping
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

CHUNK_BYTES = 256 * 1024
_MANIFEST = "manifest"


class CheckpointId(NamedTuple):
    offset: int
    generation: int
    writer: str


class CheckpointTable:
    """`write(key, value)` sends to the changelog, None deleting. `delivered()` waits for all that was sent."""

    def __init__(
        self,
        table: MutableMapping[str, bytes],
        partition: int,
        write: Callable[[str, bytes | None], None],
        delivered: Callable[[], Awaitable[None]],
    ) -> None:
        self._table, self._write, self._delivered = table, write, delivered
        self._prefix = f"{partition}/"
        self._writer = secrets.token_hex(4)
        # The checkpoint that was last loaded or saved here.
        self.current: CheckpointId | None = None

    def load(self) -> bytes | None:
        self.current, blob = self._newest() or (None, None)
        return blob

    def is_overtaken(self) -> bool:
        """Whether another worker has saved a later checkpoint than ours."""
        newest = self._newest()
        return newest is not None and (self.current is None or newest[0] > self.current)

    async def save(self, offset: int, blob: bytes) -> None:
        """Returns once the checkpoint is durable. Only then are the earlier ones deleted."""
        new = CheckpointId(offset, self.current.generation + 1 if self.current else 1, self._writer)
        name = f"{self._prefix}{new.offset}/{new.generation}/{new.writer}"
        chunks = [blob[start : start + CHUNK_BYTES] for start in range(0, len(blob), CHUNK_BYTES)]
        entries = {f"{name}/{index}": chunk for index, chunk in enumerate(chunks)}
        entries[f"{name}/{_MANIFEST}"] = f"{len(chunks)} {xxh3_64_hexdigest(blob)}".encode()
        for key, value in entries.items():
            self._write(key, value)
        await self._delivered()
        self._table.update(entries)
        self.current = new
        for old, keys in self._stored().items():
            for key in keys.values() if old < new else ():
                self._write(key, None)
                del self._table[key]

    def forget(self) -> None:
        """The partition has moved. If it comes back, Faust reads its changelog again."""
        for keys in self._stored().values():
            for key in keys.values():
                del self._table[key]

    def _stored(self) -> dict[CheckpointId, dict[str, str]]:
        stored: dict[CheckpointId, dict[str, str]] = defaultdict(dict)
        for key in self._table:
            if key.startswith(self._prefix):
                _, offset, generation, writer, part = key.split("/")
                stored[CheckpointId(int(offset), int(generation), writer)][part] = key
        return stored

    def _newest(self) -> tuple[CheckpointId, bytes] | None:
        for candidate, keys in sorted(self._stored().items(), reverse=True):
            parts = {part: self._table[key] or b"" for part, key in keys.items()}
            count, _, checksum = parts.get(_MANIFEST, b"").decode().partition(" ")
            blob = b"".join(parts.get(str(index), b"") for index in range(int(count or 0)))
            if xxh3_64_hexdigest(blob) == checksum:
                return candidate, blob
        return None
