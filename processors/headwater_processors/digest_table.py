"""One number for each of very many runs, in a seventh of a dictionary's memory, and checkpointed by copying."""

import struct

from msgspec import Struct, field

_BUCKETS = 512
_ENTRY = struct.Struct("<Qd")


class DigestTable(Struct, gc=False):
    """Keys are 64-bit hashes. Nothing is taken out, so its owner drops the whole table when it is full."""

    buckets: dict[int, bytearray] = field(default_factory=dict)
    size: int = 0

    def put(self, digest: int, value: float) -> None:
        self.buckets.setdefault(digest % _BUCKETS, bytearray()).extend(_ENTRY.pack(digest, value))
        self.size += 1

    def get(self, digest: int) -> float | None:
        """The value that was put last."""
        bucket, wanted = self.buckets.get(digest % _BUCKETS, b""), digest.to_bytes(8, "little")
        at = bucket.rfind(wanted)
        while at > 0 and at % _ENTRY.size:
            at = bucket.rfind(wanted, 0, at + len(wanted) - 1)
        return None if at < 0 else float(_ENTRY.unpack_from(bucket, at)[1])
