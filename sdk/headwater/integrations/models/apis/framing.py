"""Split a stream into its events, wherever its chunks happen to end."""

import re
import struct

MAX_EVENT_BYTES = 16 * 2**20
_AWS_PRELUDE = struct.Struct(">II4x")  # The sizes of the frame and of its headers, and a checksum.
_AWS_KIND = re.compile(rb":(?:event-type|exception-type|error-code)\x07\x00(.)", re.DOTALL)


class EventSplitter:
    """Server-sent events."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._data = bytearray()
        self._after_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the data of each event that this chunk completes. An event over the size limit is lost."""
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._partial += piece
            if piece.endswith((b"\n", b"\r")):
                line, self._partial = self._partial.rstrip(b"\r\n"), bytearray()
                if line.startswith(b"data:"):
                    self._data += line[5:] + b"\n"
                elif not line and self._data:
                    events.append(bytes(self._data.strip()))
                    self._data.clear()
            if len(self._partial) + len(self._data) > MAX_EVENT_BYTES:
                self._partial.clear()
                self._data.clear()
        return events


class AwsEventSplitter:
    """Amazon's binary event stream. Each event comes out as `{"<its kind>": <its payload>}`."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        self._partial += chunk
        events = []
        while len(self._partial) >= _AWS_PRELUDE.size:
            size, headers = _AWS_PRELUDE.unpack_from(self._partial)
            payload_at = _AWS_PRELUDE.size + headers
            if not payload_at < size <= MAX_EVENT_BYTES:
                self._partial.clear()
            elif size <= len(self._partial):
                frame = bytes(self._partial[:size])
                del self._partial[:size]
                if found := _AWS_KIND.search(frame, _AWS_PRELUDE.size, payload_at):
                    kind = frame[found.end() : found.end() + found[1][0]]
                    events.append(b'{"%s":%s}' % (kind, frame[payload_at:-4] or b"{}"))
            else:
                break
        return events
