"""`headwater topics`: what to ask of a Kafka administrator. It connects to nothing."""

import argparse
import shlex
from typing import Any

from headwater_pipeline.cli.common import add_json, print_json
from headwater_pipeline.cli.daemon import add_kafka_flags, kafka_config
from headwater_pipeline.kafka.broker.config import SMALLEST_RECORD_LIMIT, KafkaConfig
from headwater_pipeline.kafka.broker.rights import ON_TOPICS, TO_MANAGE_TOPICS
from headwater_pipeline.kafka.broker.topic_settings import needed_settings, settings_to_try
from headwater_pipeline.kafka.broker.topics import ALL_TOPICS, EVENTS, SOURCES, STAGE_TOPICS


def configure(parser: argparse.ArgumentParser) -> None:
    add_kafka_flags(parser)
    parser.add_argument("--principal", default="User:headwater", help="of the workers and serve [User:headwater]")
    parser.add_argument("--agent-principal", default="User:agents", help="of those who send events [User:agents]")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = kafka_config(args)
    topics = [_topic(config, name) for name in ALL_TOPICS]
    acls = [
        _acl(args.principal, ON_TOPICS, "topic", config.name(""), "prefixed"),
        _acl(args.principal, ("Read",), "group", config.name(""), "prefixed"),
        _acl(args.agent_principal, ("Write",), "topic", config.name(EVENTS), "literal"),
    ]
    optional = _acl(args.principal, TO_MANAGE_TOPICS, "topic", config.name(""), "prefixed")
    if args.json:
        print_json({"topics": topics, "acls": acls, "acls_to_manage_topics": [optional]})
        return 0
    server = ["--bootstrap-server", config.servers or "HOST:PORT"]
    print(f"# Only {' and '.join(needed_settings(EVENTS))} are needed: leave out any other that the broker refuses.")
    print(f"# max.message.bytes must be at least {SMALLEST_RECORD_LIMIT}. Use your usual replication and retention.")
    print(f"# Never add partitions later, except to {' and '.join(map(config.name, SOURCES))}.")
    for topic in topics:
        settings = [f"--config={name}={value}" for name, value in (topic["needed"] | topic["recommended"]).items()]
        what = ["--create", "--topic", topic["name"], "--partitions", str(topic["partitions"])]
        print(shlex.join(["kafka-topics.sh", *server, *what, *settings]))
    print("\n# The rights of Headwater, and of the agents.")
    for acl in acls:
        print(_grant(server, acl))
    print(f"\n# With these too, Headwater makes the topics itself.\n# {_grant(server, optional)}")
    return 0


def _topic(config: KafkaConfig, name: str) -> dict[str, Any]:
    needed = needed_settings(name)
    return {
        "name": config.name(name),
        "partitions": config.partitions,
        "may_grow": name not in STAGE_TOPICS,
        "needed": needed,
        "recommended": {setting: value for setting, value in settings_to_try(name)[0].items() if setting not in needed},
    }


def _acl(principal: str, operations: tuple[str, ...], kind: str, name: str, pattern: str) -> dict[str, Any]:
    return {"principal": principal, "operations": operations, "kind": kind, "name": name, "pattern": pattern}


def _grant(server: list[str], acl: dict[str, Any]) -> str:
    operations = [f"--operation={each}" for each in acl["operations"]]
    resource = [f"--{acl['kind']}", acl["name"], "--resource-pattern-type", acl["pattern"]]
    return shlex.join(
        ["kafka-acls.sh", *server, "--add", "--allow-principal", acl["principal"], *operations, *resource]
    )
