"""Read files as people save them: any Unicode encoding, any line ending, gzip, or standard input."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from headwater_schemas.decoding import Decoded, decode_lines, decode_values
from headwater_schemas.limits import MAX_EVENT_BYTES
from headwater_schemas.splitting import is_document, split_document, undecodable

# Half the event limit, so that a block with a carried-over line still takes the decoder's fast path.
_BLOCK_BYTES = MAX_EVENT_BYTES // 2
_GZIP = b"\x1f\x8b"
_ARCHIVES = {b"PK\x03\x04": "zip", b"BZh9": "bzip2", b"\xfd7zX": "xz", b"\x28\xb5\x2f\xfd": "zstd"}

Progress = Callable[[int], object]


class UnreadableFile(OSError):
    """The file as a whole cannot be read. The message names it."""


def read_events(path: Path | str, progress: Progress | None = None) -> Iterator[Decoded]:
    """Blocks of events and bad lines, in file order. Raises OSError."""
    return decode_blocks(open_text(path, progress))


def decode_blocks(blocks: Iterator[bytes]) -> Iterator[Decoded]:
    first = next(blocks, b"")
    if is_document(first):
        yield decode_values(split_document(b"".join(chain([first], blocks))))
        return
    line = 1
    for block in chain([first], blocks):
        yield decode_lines(block, line)
        line += block.count(b"\n")


def open_text(path: Path | str, progress: Progress | None = None) -> Iterator[bytes]:
    """UTF-8 blocks that end at line ends. `-` is standard input. `progress` gets each count of bytes read."""
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb") as file:
        data = io.BufferedReader(_Counted(file, progress), _BLOCK_BYTES)
        if archive := _ARCHIVES.get(data.peek(4)[:4]):
            raise UnreadableFile(f"{path} cannot be read: it is a {archive} archive; unpack it, or use gzip")
        try:
            if data.peek(2).startswith(_GZIP):
                data = io.BufferedReader(_Counted(gzip.GzipFile(fileobj=data)), _BLOCK_BYTES)
            encoding = json.detect_encoding(data.peek(4)[:4])
            with io.TextIOWrapper(data, encoding, undecodable(encoding)) as text:
                while block := text.read(_BLOCK_BYTES):
                    yield (block + text.readline()).encode(errors="surrogateescape")
        except EOFError:
            raise UnreadableFile(f"{path} cannot be read: its gzip data is cut short") from None
        except (zlib.error, gzip.BadGzipFile, UnicodeError) as error:
            raise UnreadableFile(f"{path} cannot be read: {error}") from None


class _Counted(io.RawIOBase):
    """Reads in full, so that a peek sees enough of a pipe too."""

    def __init__(self, file: BinaryIO | gzip.GzipFile, progress: Progress | None = None) -> None:
        self._file, self._progress = file, progress

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._file.read(len(buffer))
        buffer[: len(chunk)] = chunk
        if self._progress:
            self._progress(len(chunk))
        return len(chunk)
