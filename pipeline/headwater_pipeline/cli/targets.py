"""Where `send` sends: to `serve`, or straight to Kafka. Each waits for the other end, and raises CommandError."""

import argparse
import os
import time
from collections.abc import Iterator
from typing import Protocol

import msgspec

from headwater_pipeline.cli.common import DEFAULT_URL
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.broker.outbox import DeliveryError, Outbox
from headwater_pipeline.kafka.broker.topics import EVENTS, KafkaSetupError, ensure_topics
from headwater_pipeline.kafka.wire.envelope import RECORD_BYTES
from headwater_pipeline.kafka.wire.producers import send_records, send_spans
from headwater_schemas.encoding import encode_event, joined_lines
from headwater_schemas.event import Event
from headwater_schemas.record import Rejected
from headwater_schemas.span import Span

_PATIENCE_SECONDS = 60
_MAX_IN_FLIGHT = 200


class Target(Protocol):
    def events(self, events: list[Event]) -> None: ...

    def spans(self, spans: list[Span]) -> None: ...

    def rejected(self, rows: list[Rejected]) -> None: ...

    def finish(self) -> None: ...


def choose_target(args: argparse.Namespace) -> Target:
    """Kafka if it is named, unless only its variable names it and `--url` was given."""
    url_given = args.url != (os.environ.get("HEADWATER_URL") or DEFAULT_URL)
    if args.kafka and not (url_given and args.kafka == os.environ.get("HEADWATER_KAFKA")):
        return KafkaTarget(KafkaConfig(args.kafka, args.topic_prefix))
    return HttpTarget(Server(args))


def _blocks(events: list[Event]) -> Iterator[bytes]:
    return joined_lines(map(encode_event, events), RECORD_BYTES)


class HttpTarget:
    def __init__(self, server: Server) -> None:
        self._server = server

    def events(self, events: list[Event]) -> None:
        for block in _blocks(events):
            self._post("/v1/events", block)

    def spans(self, spans: list[Span]) -> None:
        for block in joined_lines(map(msgspec.json.encode, spans), RECORD_BYTES):
            self._post("/api/spans", block)

    def rejected(self, rows: list[Rejected]) -> None:
        for block in joined_lines(map(msgspec.json.encode, rows), RECORD_BYTES):
            self._post("/api/rejected", block)

    def finish(self) -> None:
        """Each request was acknowledged as it went."""

    def _post(self, path: str, body: bytes) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            response = self._server.request("POST", path, content=body)
            if response.status_code not in (429, 503) or time.monotonic() > deadline:
                break
            wait = response.headers.get("retry-after", "")
            time.sleep(min(10, int(wait)) if wait.isdecimal() else 1)
        self._server.json(response)


class KafkaTarget:
    def __init__(self, config: KafkaConfig) -> None:
        try:
            self._topics = ensure_topics(config)
        except KafkaSetupError as error:
            raise CommandError(str(error)) from None
        self._outbox = Outbox(config)

    def events(self, events: list[Event]) -> None:
        # One partition keeps the file's order.
        for block in _blocks(events):
            self._outbox.send(self._topics[EVENTS].name, 0, block)
        self._wait_for(self._outbox.mark() - _MAX_IN_FLIGHT)

    def spans(self, spans: list[Span]) -> None:
        send_spans(self._outbox, self._topics, spans)
        self._wait_for(self._outbox.mark() - _MAX_IN_FLIGHT)

    def rejected(self, rows: list[Rejected]) -> None:
        send_records(self._outbox, self._topics, rows)
        self._wait_for(self._outbox.mark() - _MAX_IN_FLIGHT)

    def finish(self) -> None:
        self._wait_for(self._outbox.mark())

    def _wait_for(self, mark: int) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        try:
            while not self._outbox.is_delivered(mark):
                if time.monotonic() > deadline:
                    raise CommandError(f"Kafka has not acknowledged the input in {_PATIENCE_SECONDS} s")
                self._outbox.poll(0.05)
        except DeliveryError as error:
            raise CommandError(str(error)) from None
