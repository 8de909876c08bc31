"""Read files as people save them: any Unicode encoding, any line ending, gzip, or standard input."""

import codecs
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from headwater_schemas.decoding import Decoded, decode_lines, decode_values
from headwater_schemas.limits import MAX_EVENT_BYTES
from headwater_schemas.splitting import is_document, split_document, text_encoding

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
    try:
        yield from _whole_lines(_utf8(_decompressed(_chunks(path, progress))))
    except (zlib.error, EOFError) as error:
        raise UnreadableFile(f"{path} cannot be read: {error}") from None


def _chunks(path: Path | str, progress: Progress | None) -> Iterator[bytes]:
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb") as file:
        while chunk := file.read(_BLOCK_BYTES):
            if progress:
                progress(len(chunk))
            yield chunk


def _decompressed(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    if first[:4] in _ARCHIVES:
        raise EOFError(f"it is a {_ARCHIVES[first[:4]]} archive; unpack it, or use gzip")
    if not first.startswith(_GZIP):
        yield from chain([first], chunks)
        return
    member = zlib.decompressobj(wbits=31)
    for chunk in chain([first], chunks):
        while chunk:
            if member.eof:
                member = zlib.decompressobj(wbits=31)
            yield member.decompress(chunk, _BLOCK_BYTES)
            chunk = member.unused_data if member.eof else member.unconsumed_tail
    yield member.flush()
    if not member.eof:
        raise EOFError("its gzip data is cut short")


def _utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    encoding = text_encoding(first[:4])
    if encoding == "utf-8":
        yield from chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
    else:
        yield from (text.encode() for text in codecs.iterdecode(chain([first], chunks), encoding, "replace"))


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    carried: list[bytes] = []
    after_return = False
    for chunk in chunks:
        if after_return:
            chunk = chunk.removeprefix(b"\n")
        after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = chunk.rfind(b"\n") + 1
        if end:
            yield b"".join([*carried, chunk[:end]])
            carried.clear()
        carried.append(chunk[end:])
    if rest := b"".join(carried):
        yield rest
