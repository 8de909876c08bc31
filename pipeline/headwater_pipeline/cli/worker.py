"""`headwater worker`."""

import argparse
import asyncio
import logging
import math
import os
import sys
import time

from confluent_kafka.admin import AdminClient
from prometheus_client import start_http_server

from headwater_pipeline.alerts.destinations import add_destination_flags
from headwater_pipeline.cli.common import add_setting
from headwater_pipeline.cli.daemon import (
    add_kafka_flags,
    add_rules_flag,
    destinations_of,
    kafka_config,
    prepare_daemon,
    watch_rules,
)
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.compiled import use_compiled
from headwater_pipeline.kafka.broker.outbox import DeliveryError, TopicGone
from headwater_pipeline.kafka.broker.rights import lacking, missing_rights
from headwater_pipeline.kafka.broker.topic_watch import TopicsChanged
from headwater_pipeline.kafka.broker.topics import CONNECT_SECONDS, KafkaSetupError, ensure_topics
from headwater_pipeline.kafka.wire.envelope import NewerFormatError
from headwater_processors.snapshots import SnapshotError

log = logging.getLogger(__name__)

_RESTARTS_VARIABLE = "_HEADWATER_RESTARTS"
_MAX_RESTARTS = 2
_HEALTHY_LIFE_SECONDS = 600
_HOW_TO_RECOVER = (
    "\nStop every worker, delete that changelog topic, and start them again. The stage then starts from what "
    "its input topic still holds, and the store keeps its history."
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_kafka_flags(parser)
    add_rules_flag(parser)
    add_setting(parser, "--metrics-port", "serve /metrics on this port", type=int, metavar="PORT")
    add_setting(parser, "--metrics-host", "address for /metrics", "127.0.0.1", metavar="HOST")
    add_setting(parser, "--patience", "exit after this long without progress", 300, type=float, metavar="SECONDS")
    add_destination_flags(parser)
    parser.epilog = "Start more workers to scale, up to one a partition. Give them all the same rules."


def run(args: argparse.Namespace) -> int:
    from headwater_pipeline.kafka.worker import FaustFailed, Stalled, Worker

    if not args.kafka:
        raise CommandError("give --kafka HOST:PORT. Without Kafka, `headwater serve` does all the work")
    prepare_daemon()
    if why := use_compiled():
        log.warning("Running as plain Python, at over twice the cost: %s", why)
    config, rules = kafka_config(args), watch_rules(args)
    destinations = destinations_of(args, rules.rules)
    if args.metrics_port is not None:
        try:
            start_http_server(args.metrics_port, args.metrics_host)
        except (OSError, OverflowError) as error:
            raise CommandError(f"cannot listen on {args.metrics_host}:{args.metrics_port}: {error}") from None
    code, began = 2, time.monotonic()
    try:
        # At a first start, no answer means a wrong address. Later it means an outage.
        topics = ensure_topics(config, args.patience if _RESTARTS_VARIABLE in os.environ else CONNECT_SECONDS)
        # Faust would only wait, without saying for what.
        if missing := missing_rights(AdminClient(config.client()), config, [each.name for each in topics.values()]):
            log.warning("The broker says that %s", lacking(missing))
        worker = Worker(config, topics, rules, destinations, args.patience)
        asyncio.new_event_loop().run_until_complete(worker.run())
        code = 0
    except TopicsChanged as change:
        _start_again(change, math.inf)
    except (FaustFailed, TopicGone) as error:
        _start_again(error, time.monotonic() - began)
        log.error("The worker cannot go on: %s, again", error)
    except SnapshotError as error:
        log.error("The worker cannot go on: %s%s", error, "" if "newer Headwater" in str(error) else _HOW_TO_RECOVER)
    except (KafkaSetupError, Stalled, DeliveryError, NewerFormatError) as error:
        log.error("The worker cannot go on: %s", error)
    except Exception:
        log.exception("The worker cannot go on")
    # Kafka clients' threads can block an ordinary exit for ever, and a dead worker must be seen to be dead.
    sys.stderr.flush()
    os._exit(code)


def _start_again(cause: Exception, lived: float) -> None:
    """Replace this process with a new one, under the same id. Returns if that has not helped lately."""
    restarts = 0 if lived > _HEALTHY_LIFE_SECONDS else int(os.environ.get(_RESTARTS_VARIABLE, "0"))
    if restarts < _MAX_RESTARTS:
        log.error("%s. Starting again from the checkpoints", cause)
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_RESTARTS_VARIABLE: str(restarts + 1)}
        )
