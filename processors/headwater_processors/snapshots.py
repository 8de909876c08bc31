"""A processor's state as bytes, behind a format version."""

from typing import TypeVar

import msgspec

State = TypeVar("State")


class SnapshotError(ValueError):
    """The state cannot be read by this release."""


def pack_state(version: int, state: object) -> bytes:
    return bytes([version]) + msgspec.msgpack.encode(state)


def unpack_state(version: int, snapshot: bytes, kind: type[State]) -> State:
    """Read `version` or older. A new field with a default needs no new version. Raises SnapshotError."""
    if snapshot and snapshot[0] > version:
        raise SnapshotError(f"{kind.__name__} is in format {snapshot[0]}, from a newer Headwater: upgrade this one")
    try:
        return msgspec.msgpack.decode(memoryview(snapshot)[1:], type=kind)
    except msgspec.DecodeError as error:
        raise SnapshotError(f"{kind.__name__} is damaged: {error}") from None
