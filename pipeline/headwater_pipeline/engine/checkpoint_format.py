"""A checkpoint as bytes: a magic number with the format version, then compressed MessagePack."""

from typing import TypeVar

import lz4.frame
import msgspec

from headwater_processors.snapshots import SnapshotError

VERSION = 1
_MAGIC = b"HWCP"

State = TypeVar("State")


def pack_checkpoint(state: object) -> bytes:
    compressed: bytes = lz4.frame.compress(msgspec.msgpack.encode(state), content_checksum=True)
    return _MAGIC + bytes([VERSION]) + compressed


def unpack_checkpoint(blob: bytes, kind: type[State]) -> State:
    """Raises SnapshotError."""
    if not blob.startswith(_MAGIC) or len(blob) < 6:
        raise SnapshotError("this is not a Headwater checkpoint")
    if blob[4] > VERSION:
        raise SnapshotError(f"the checkpoint is in format {blob[4]}, from a newer Headwater: upgrade this one")
    try:
        return msgspec.msgpack.decode(lz4.frame.decompress(blob[5:]), type=kind)
    except (RuntimeError, msgspec.DecodeError) as error:
        raise SnapshotError(f"the checkpoint is damaged: {error}") from None
