"""`headwater send`."""

import argparse
import secrets
import sys
import time
from pathlib import Path

from headwater_pipeline.cli.common import add_json, add_server, add_setting, print_json
from headwater_pipeline.cli.output import Rejections, progress_bar, total_size
from headwater_pipeline.cli.targets import choose_target
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.files import read_events
from headwater_pipeline.ingest.dead_letters import set_aside
from headwater_pipeline.ingest.inputs import SpanSurvey, read_inputs
from headwater_pipeline.terminal import plain
from headwater_schemas.event import Event
from headwater_schemas.plurals import counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="events or OTLP/JSON; - is standard input")
    add_setting(parser, "--kafka", "send to Kafka, not to `headwater serve`", metavar="HOST:PORT")
    add_setting(parser, "--topic-prefix", "start of the topics' names", "headwater")
    parser.add_argument("--shift-to-now", action="store_true", help="move events' times so that the last is now")
    add_server(parser)
    add_json(parser)
    parser.epilog = "Bad lines are reported here, and sent as well, so that they are kept with their reason."


def run(args: argparse.Namespace) -> int:
    size = total_size(args.files)
    if args.shift_to_now and size is None:
        raise CommandError("--shift-to-now reads its input twice, so give a file, not standard input")
    target, rejections, survey = choose_target(args), Rejections(), SpanSurvey()
    shift = _shift_to_now(args.files) if args.shift_to_now else 0.0
    events = spans = 0
    with progress_bar("Sending", size) as progress:
        for path in args.files:
            for valid, traced, bad in read_inputs(path, progress):
                target.events([_shifted(event, shift) for event in valid])
                target.rejected(set_aside(bad, _source(path), secrets.token_hex(8), time.time()))
                target.spans(traced)
                survey.add(traced)
                rejections.add(path, bad)
                events, spans = events + len(valid), spans + len(traced)
        target.finish()
    rejections.print()
    if args.json:
        print_json({"events": events, "spans": spans, "rejected": rejections.count, "rejections": rejections.listed})
    else:
        sent = counted(events, "event") + (f" and {counted(spans, 'span')}" if spans else "")
        print(f"Sent {sent}; {rejections.count:,} rejected.")
    if rejections.count and not (events or spans):
        raise CommandError("no valid event was found")
    if complaint := survey.complaint():
        if not events:
            raise CommandError(complaint)
        print(plain(complaint), file=sys.stderr)
    return 0


def _source(path: str) -> str:
    return "standard input" if path == "-" else plain(Path(path).name)


def _shift_to_now(paths: list[str]) -> float:
    times = (event.ts for path in paths for events, _ in read_events(path) for event in events)
    return time.time() - max(times, default=0.0)


def _shifted(event: Event, shift: float) -> Event:
    event.ts += shift
    if event.deadline is not None:
        event.deadline += shift
    return event
