"""What `serve` and `worker` share."""

import argparse
import gc
import logging
from pathlib import Path

from headwater_pipeline.cli.common import CommandError, add_setting
from headwater_pipeline.kafka.config import DEFAULT_PARTITIONS, KafkaConfig
from headwater_pipeline.rules_watcher import RulesWatcher
from headwater_schemas.rules import RulesError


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


def prepare_daemon() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("headwater_pipeline").setLevel(logging.INFO)
    # Detectors keep many small objects with no cycles. By default the collector would walk them constantly.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
