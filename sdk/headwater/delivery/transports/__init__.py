"""Ways to deliver a batch of JSON lines. Only the sender's thread calls `send`, so it may block."""

from typing import Protocol

from headwater.core.settings import Destination


class UnavailableError(Exception):
    """Send the same batch again, after `retry_after` seconds if that is given."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class TooLargeError(Exception):
    """Send the batch in smaller parts."""


class Transport(Protocol):
    def send(self, lines: list[bytes]) -> list[str]:
        """Deliver the lines and return a reason for each that the receiver rejected for good.

        After any exception but TooLargeError, the next call has the same lines.
        """

    def close(self) -> None: ...


def open_transport(destination: Destination) -> Transport:
    """Import what the transport needs, and connect to nothing. Raises ValueError for a bad address.

    The imports happen on the caller's thread, because a fork during another thread's import deadlocks the child.
    """
    if destination.kind == "kafka":
        from headwater.delivery.transports.kafka import KafkaTransport

        return KafkaTransport(destination.address, destination.kafka_config)
    if destination.kind == "url":
        from headwater.delivery.transports.http import HttpTransport

        return HttpTransport(destination.address, destination.token)
    from headwater.delivery.transports.file import FileTransport

    return FileTransport(destination.address)
