"""Split a stream of server-sent events, wherever its chunks happen to end."""

MAX_EVENT_BYTES = 16 * 2**20


class EventSplitter:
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
