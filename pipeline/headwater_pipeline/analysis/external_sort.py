"""Sort more items than fit in memory."""

import heapq
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO, Generic, TypeVar

import msgspec

Item = TypeVar("Item")

_IN_MEMORY = 32_768
_BLOCK = 256


class Sorter(Generic[Item]):
    """A stable sort that spills sorted chunks to a temporary file."""

    def __init__(self, kind: type[Item], key: Callable[[Item], float]) -> None:
        self._key = key
        self._decoder = msgspec.msgpack.Decoder(list[kind])  # type: ignore[valid-type]
        self._items: list[Item] = []
        self._file: IO[bytes] | None = None
        # Each sorted run on disk, as the position and size of its blocks.
        self._runs: list[list[tuple[int, int]]] = []
        self._last_spilled = 0.0

    def extend(self, items: Iterable[Item]) -> None:
        remaining = iter(items)
        while True:
            self._items += islice(remaining, _IN_MEMORY - len(self._items))
            if len(self._items) < _IN_MEMORY:
                return
            self._spill()

    def sorted(self) -> Iterator[Item]:
        """Everything added, once."""
        self._items.sort(key=self._key)
        if self._file is None:
            yield from self._items
            return
        with self._file as file:
            yield from heapq.merge(*(self._read(file, run) for run in self._runs), self._items, key=self._key)

    def _spill(self) -> None:
        file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 - closed by `sorted`
        self._items.sort(key=self._key)
        # The newest part stays, so that a nearly sorted input makes one long run and needs no merge.
        spilled, self._items = self._items[: -_IN_MEMORY // 8], self._items[-_IN_MEMORY // 8 :]
        if not self._runs or self._key(spilled[0]) < self._last_spilled:
            self._runs.append([])
        self._last_spilled = self._key(spilled[-1])
        for start in range(0, len(spilled), _BLOCK):
            position = file.tell()
            self._runs[-1].append((position, file.write(msgspec.msgpack.encode(spilled[start : start + _BLOCK]))))

    def _read(self, file: IO[bytes], run: list[tuple[int, int]]) -> Iterator[Item]:
        for position, size in run:
            file.seek(position)
            yield from self._decoder.decode(file.read(size))
