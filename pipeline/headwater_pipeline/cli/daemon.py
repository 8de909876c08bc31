"""What `serve` and `worker` share."""

import argparse
import ctypes
import gc
import logging
import platform
from pathlib import Path

from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.alerts.dispatcher import Dispatcher
from headwater_pipeline.alerts.http import Undelivered
from headwater_pipeline.cli.common import add_setting
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.kafka.broker.config import DEFAULT_PARTITIONS, KafkaConfig
from headwater_pipeline.rules.watcher import RulesWatcher
from headwater_schemas.rules import Rules, RulesError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# What a new broker, a rebalance, a busy moment and a retry look like. Trouble that lasts is reported by us.
_ROUTINE = (
    "GroupCoordinatorNotAvailable",
    "it is rebalancing",
    "keepalive is not",
    "Retrying (",
    "Http Driver Exception",
)


def add_rules_flag(parser: argparse.ArgumentParser) -> None:
    add_setting(parser, "--rules", "rules file, JSON or YAML, reloaded when it changes", type=Path, metavar="FILE")


def add_kafka_flags(parser: argparse.ArgumentParser) -> None:
    add_setting(parser, "--kafka", "bootstrap servers; HEADWATER_KAFKA_* set SASL and TLS", metavar="HOST:PORT")
    add_setting(parser, "--topic-prefix", "start of every topic's and group's name", "headwater")
    add_setting(parser, "--partitions", "partitions of the topics that are created", DEFAULT_PARTITIONS, type=int)


def kafka_config(args: argparse.Namespace) -> KafkaConfig:
    if args.partitions < 1:
        raise CommandError("--partitions must be at least 1")
    return KafkaConfig(args.kafka, args.topic_prefix, args.partitions)


def watch_rules(args: argparse.Namespace) -> RulesWatcher:
    try:
        return RulesWatcher(args.rules)
    except RulesError as error:
        raise CommandError(str(error)) from None


def destinations_of(args: argparse.Namespace, rules: Rules) -> Destinations:
    """A secret that is missing is found now, and not with the first incident."""
    dispatcher = Dispatcher(destinations := Destinations.from_args(args))
    dispatcher.configure(rules)
    for channel in dispatcher.channels.values():
        try:
            channel.check_settings()
        except Undelivered as error:
            raise CommandError(f"the destination {channel.rule.name}: {error}") from None
    return destinations


class _Unrepeated(logging.Filter):
    """Kafka libraries complain on every retry. Each complaint passes once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._passed_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("headwater"):
            return True
        if any(routine in record.getMessage() for routine in _ROUTINE):
            return False
        place = (record.pathname, record.lineno)
        fresh = record.created - self._passed_at.get(place, 0) > 60
        if fresh:
            self._passed_at[place] = record.created
        return fresh


def prepare_daemon() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_Unrepeated())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING, handlers=[handler])
    logging.getLogger("headwater_pipeline").setLevel(logging.INFO)
    # Detectors keep many small objects with no cycles. By default the collector would walk them constantly.
    gc.freeze()
    gc.set_threshold(1_000_000, 20, 100)
    _keep_freed_buffers()


def _keep_freed_buffers() -> None:
    """glibc would hand each large buffer back to the kernel, and fault the next one in page by page."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 1024 * 1024)
        mallopt(_M_TRIM_THRESHOLD, 128 * 1024 * 1024)
