"""`headwater emit`: one event from a shell script."""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import msgspec

import headwater
from headwater_pipeline.cli.common import add_setting
from headwater_pipeline.client.errors import CommandError
from headwater_schemas.decoding import decode_event
from headwater_schemas.event import FIELDS_BY_TYPE, Event
from headwater_schemas.times import iso

_TEXT_FLAGS = {
    "capability": "what the agent was doing; needed by run, action, accepted, delivered and failed",
    "target": "the system that it acted on",
    "action": "what it did there, such as send",
    "id": "a message's id, which ties accepted to delivered",
    "error_class": "auth, config and quota alert at once, input never does, and any other extends a streak",
    "detail": "text to show in a finding",
    "run_id": "the run that the event belongs to",
    "ts": "when it happened, in ISO 8601 or as an epoch [default now]",
}
_DESTINATIONS = ("kafka", "url", "file")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: headwater emit --events events.jsonl --agent sdr --capability email --type action"
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--events", "--file", dest="file", metavar="FILE", help="append to this log [HEADWATER_FILE]")
    where.add_argument("--kafka", metavar="HOST:PORT", help="send to Kafka [HEADWATER_KAFKA]")
    where.add_argument("--url", help="send to `headwater serve` [HEADWATER_URL]")
    add_setting(parser, "--topic-prefix", "start of the topic's name, with --kafka", "headwater")
    parser.add_argument("--token", help="bearer token for --url [HEADWATER_WRITE_TOKEN]")
    parser.add_argument("--timeout", type=float, default=10.0, metavar="SECONDS", help="to wait for it [default 10]")
    add_setting(parser, "--agent", "the agent's name; required")
    parser.add_argument("--type", help=f"required; one of {', '.join(FIELDS_BY_TYPE)}")
    add_setting(parser, "--project", "the agent's project")
    for name, meaning in _TEXT_FLAGS.items():
        parser.add_argument("--" + name.replace("_", "-"), help=meaning)
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other field; numbers, lists and objects are written as JSON; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    kind, address = _destination(args)
    fields = _fields(args)
    try:
        line = msgspec.json.encode(fields)
        decode_event(line)
    except ValueError as error:
        raise CommandError(f"not a valid event: {error}") from None
    if kind == "file":
        _append(Path(address), line)
    else:
        destination: dict[str, Any] = {kind: address}
        # The SDK takes the prefix only from there.
        os.environ["HEADWATER_TOPIC_PREFIX"] = args.topic_prefix
        headwater.init(**destination, token=args.token, exit_timeout=0)
        headwater.emit(**fields)
        if not headwater.flush(timeout=args.timeout):
            raise CommandError(f"the event was not delivered through --{kind}")
    return 0


def _destination(args: argparse.Namespace) -> tuple[str, str]:
    """Any flag comes before any variable."""
    flags = [(kind, getattr(args, kind)) for kind in _DESTINATIONS]
    variables = [(kind, os.environ.get(f"HEADWATER_{kind.upper()}")) for kind in _DESTINATIONS]
    for kind, address in flags + variables:
        if address:
            return kind, address
    raise CommandError("say where the event goes: --events FILE, --kafka HOST:PORT or --url URL")


def _fields(args: argparse.Namespace) -> dict[str, Any]:
    names = ("agent", "type", "project", *_TEXT_FLAGS)
    fields = {"ts": iso(time.time())} | {name: getattr(args, name) for name in names if getattr(args, name)}
    for setting in args.set:
        name, equals, text = setting.partition("=")
        if not (name and equals):
            raise CommandError(f"--set takes NAME=VALUE, not {setting!r}")
        fields[name] = _value(name, text)
    return fields


def _value(name: str, text: str) -> object:
    """A field that holds text gets it as written, so that `version=1.10` is not the number 1.1."""
    try:
        if name in Event.__struct_fields__ and _takes_text(name):
            return text
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def _takes_text(name: str) -> bool:
    kind = next(field.type for field in msgspec.structs.fields(Event) if field.name == name)
    try:
        msgspec.convert("text", kind)
    except msgspec.ValidationError:
        return False
    return True


def _append(path: Path, line: bytes) -> None:
    """One write, so that many processes can share a log."""
    with path.open("ab", buffering=0) as file:
        data = b"\n" * _ends_mid_line(path) + line + b"\n"
        if file.write(data) != len(data):
            raise CommandError(f"only part of the event fitted in {path}")


def _ends_mid_line(path: Path) -> bool:
    """A line that another writer left unfinished would take this event down with it."""
    if not (path.is_file() and os.access(path, os.R_OK) and path.stat().st_size):
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read(1) != b"\n"
