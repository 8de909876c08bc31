"""Append events to a JSON Lines file."""

from pathlib import Path

from headwater.delivery.transports import UnavailableError


class FileTransport:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._torn = False

    def send(self, lines: list[bytes]) -> list[str]:
        """One append a batch, so processes can share the file. It is opened anew each time, to follow rotation."""
        data = b"\n" * self._torn + b"".join(lines)
        if not self._path.parent.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab", buffering=0) as file:
            self._torn = file.write(data) != len(data)
        if self._torn:
            raise UnavailableError(f"only part of a batch fitted in {self._path}")
        return []

    def close(self) -> None:
        """Nothing stays open between batches."""
