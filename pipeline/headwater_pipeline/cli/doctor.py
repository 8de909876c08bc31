"""`headwater doctor`."""

import argparse
import logging
from collections.abc import Iterator
from functools import partial

from headwater_pipeline.alerts.destinations import Destinations, add_destination_flags
from headwater_pipeline.cli.common import add_json, add_server, add_setting, print_json
from headwater_pipeline.cli.daemon import add_rules_flag
from headwater_pipeline.client.server import Server
from headwater_pipeline.doctor.broker import check_broker, send_through_broker
from headwater_pipeline.doctor.delivery import check_destinations
from headwater_pipeline.doctor.server import check_server, follow_test_run, send_through_server
from headwater_pipeline.doctor.verdict import Verdict
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.rules.file import load_rules
from headwater_pipeline.terminal import plain
from headwater_schemas.rules import RulesError

# If one of these fails, the test run could only time out.
_ON_THE_WAY = ("broker", "workers", "serve", "store")


def configure(parser: argparse.ArgumentParser) -> None:
    add_server(parser)
    add_setting(parser, "--kafka", "also check this Kafka, and send the test run through it", metavar="HOST:PORT")
    add_setting(parser, "--topic-prefix", "start of every topic's and group's name", "headwater")
    add_rules_flag(parser)
    parser.add_argument("--timeout", type=float, default=45, metavar="SECONDS", help="for the test run [default 45]")
    parser.add_argument("--test-page", action="store_true", help="send a test alert to every destination")
    parser.add_argument("--hold", type=float, default=30, metavar="SECONDS", help="until it resolves [default 30]")
    add_destination_flags(parser)
    add_json(parser)
    parser.epilog = "Give it the same rules and variables as the workers. It exits with 1 if a check fails."


def run(args: argparse.Namespace) -> int:
    # The verdicts say what the log would.
    logging.getLogger("headwater_pipeline").setLevel(logging.CRITICAL)
    verdicts = []
    for verdict in _examine(args):
        verdicts.append(verdict)
        if not args.json:
            print(f"{verdict.status:<5}{verdict.check:<14}{plain(verdict.detail)}", flush=True)
            if verdict.mend:
                print(f"{'':<19}{verdict.mend}")
    is_healthy = all(each.status != "fail" for each in verdicts)
    if args.json:
        print_json({"healthy": is_healthy, "checks": verdicts})
    return 0 if is_healthy else 1


def _examine(args: argparse.Namespace) -> Iterator[Verdict]:
    server, config = Server(args), KafkaConfig(args.kafka, args.topic_prefix) if args.kafka else None
    yield from (found := [*(check_broker(config) if config else ()), *check_server(server)])
    if any(each.status == "fail" and each.check in _ON_THE_WAY for each in found):
        yield Verdict("test run", "warn", "It was not sent, since it could not get through.")
    else:
        send = partial(send_through_broker, config) if config else partial(send_through_server, server)
        yield from follow_test_run(server, send, args.timeout)
    try:
        rules = load_rules(args.rules)
    except RulesError as error:
        yield from (Verdict("rules", "fail", problem) for problem in error.problems)
        return
    yield from (Verdict("rules", "warn", warning) for warning in rules.warnings)
    yield from check_destinations(Destinations.from_args(args), rules, args.hold if args.test_page else None)
