"""Everything that moved the engine since its checkpoint, in order, so that a replay gives the same outputs."""

import asyncio
import logging
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from headwater_pipeline.embedded.disk import sync_and_close, sync_directory
from headwater_schemas.event import Event
from headwater_schemas.span import Span

log = logging.getLogger(__name__)


class Accepted(msgspec.Struct, tag=True):
    events: list[Event] = msgspec.field(default_factory=list)
    spans: list[Span] = msgspec.field(default_factory=list)
    # JSON Lines by table, for what goes straight to the store.
    rows: dict[str, bytes] = msgspec.field(default_factory=dict)


class Ticked(msgspec.Struct, tag=True):
    now: float


class Configured(msgspec.Struct, tag=True):
    document: dict[str, Any]
    since: float


Entry = Accepted | Ticked | Configured

# Each entry is its length, its CRC-32, then MessagePack. The suffix is the format version.
_FRAME = struct.Struct("<II")
_SUFFIX = ".v1"
_DECODER = msgspec.msgpack.Decoder(Entry)


class Journal:
    """Numbered segment files. Call `start_segment` before the first `append`."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        self._directory = directory
        self._file: int | None = None
        self._size = 0
        self._segment = max(self._segments(), default=0)

    def replay(self, first_segment: int) -> Iterator[Entry]:
        self._segment = max(self._segment, first_segment)
        for number in self._segments():
            if number >= first_segment:
                yield from _read_segment(self._path(number))

    def start_segment(self) -> int:
        """Later entries go to a new segment, whose number is returned. Raises OSError."""
        file = os.open(self._path(self._segment + 1), os.O_WRONLY | os.O_CREAT, 0o600)
        previous = self._file
        self._file, self._size, self._segment = file, 0, self._segment + 1
        if previous is not None:
            sync_and_close(previous)
        sync_directory(self._directory)
        return self._segment

    def append(self, entry: Entry) -> None:
        """Safe from a crash of the process on return, and from one of the machine after `sync`. Raises OSError."""
        assert self._file is not None
        body = msgspec.msgpack.encode(entry)
        frame = _FRAME.pack(len(body), zlib.crc32(body)) + body
        written = 0
        try:
            while written < len(frame):
                written += os.pwrite(self._file, frame[written:], self._size + written)
        except OSError:
            os.ftruncate(self._file, self._size)
            raise
        self._size += written

    async def sync(self) -> None:
        assert self._file is not None
        # A copy of the descriptor, since a new segment may start meanwhile.
        await asyncio.to_thread(sync_and_close, os.dup(self._file))

    def discard_before(self, segment: int) -> None:
        for number in self._segments():
            if number < segment:
                self._path(number).unlink()

    def close(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            sync_and_close(file)

    def _segments(self) -> list[int]:
        return sorted(int(path.stem) for path in self._directory.glob(f"*{_SUFFIX}"))

    def _path(self, segment: int) -> Path:
        return self._directory / f"{segment:012}{_SUFFIX}"


def _read_segment(path: Path) -> Iterator[Entry]:
    with path.open("rb") as file:
        while header := file.read(_FRAME.size):
            size, checksum = _FRAME.unpack(header.ljust(_FRAME.size, b"\0"))
            body = file.read(size)
            if not body or zlib.crc32(body) != checksum:
                log.warning("%s ends in a partly written entry, which was never acknowledged", path)
                return
            yield _DECODER.decode(body)
