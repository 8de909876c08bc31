"""Produce each batch as one Kafka record."""

import ctypes
import os
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from headwater.core.settings import variable
from headwater.delivery.transports import TooLargeError, UnavailableError
from headwater.kafka_settings import kafka_settings

_WAIT_SECONDS = 1
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_DEFAULTS = {
    "client.id": "headwater-sdk",
    "enable.idempotence": True,
    "compression.type": "lz4",
    "linger.ms": 0,
    "reconnect.backoff.max.ms": 2000,
    "socket.keepalive.enable": True,
    "log_level": 0,  # librdkafka would write to the host's standard error on every attempt.
}

_producers: list[Producer] = []


def _abandon_producers() -> None:
    """Never free a producer inherited over fork: that would wait for threads which the child does not have."""
    for producer in _producers:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(producer))
    _producers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_producers)


class KafkaTransport:
    """One record in flight, under one key: a process's events stay in order, on one partition."""

    def __init__(self, servers: str, overrides: Mapping[str, Any] | None) -> None:
        self._config = {**_DEFAULTS, **kafka_settings(servers, overrides), "error_cb": self._note_trouble}
        self._topic = f"{variable('topic_prefix') or 'headwater'}.events"
        self._key = os.urandom(8).hex()
        self._producer: Producer | None = None
        self._in_flight = False
        self._error: KafkaError | None = None
        self._trouble = ""

    def send(self, lines: list[bytes]) -> list[str]:
        """Waits a second for the broker. If that is not enough, the next call waits for the same record."""
        if self._producer is None:
            self._producer = Producer(self._config)
            _producers.append(self._producer)
        if not self._in_flight:
            self._produce(self._producer, b"".join(lines))
        deadline = time.monotonic() + _WAIT_SECONDS
        while self._in_flight:
            if time.monotonic() > deadline:
                raise UnavailableError(
                    self._trouble or f"no acknowledgement yet; does the topic {self._topic} exist?", 0
                )
            time.sleep(0.005)  # A wait inside librdkafka would stop every greenlet of a gevent host.
            self._producer.poll(0)
        if self._error is None:
            self._trouble = ""
            return []
        if self._error.code() in _TOO_LARGE:
            raise TooLargeError
        self.close()  # A new producer forgets a fatal error, and that the topic was missing.
        raise UnavailableError(self._error.str())

    def _produce(self, producer: Producer, record: bytes) -> None:
        try:
            producer.produce(self._topic, record, self._key, on_delivery=self._note_delivery)
        except KafkaException as error:
            self._error = error.args[0]
        else:
            self._in_flight = True

    def _note_delivery(self, error: KafkaError | None, _message: object) -> None:
        self._error, self._in_flight = error, False

    def _note_trouble(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # The error before it has the cause.
            self._trouble = error.str()

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.purge()
            producer.poll(0)
            _producers.remove(producer)
