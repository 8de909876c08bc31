"""`headwater backtest`."""

import argparse
import gc
import sys
import time
from pathlib import Path

import msgspec

from headwater_pipeline.analysis.backtest import Backtest, Pairing, paired
from headwater_pipeline.cli.common import add_json, add_server, print_json
from headwater_pipeline.cli.output import progress_bar
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server
from headwater_pipeline.rules.file import load_rules
from headwater_pipeline.terminal import plain
from headwater_schemas.durations import parse_duration
from headwater_schemas.event import Event
from headwater_schemas.incident import Incident
from headwater_schemas.plurals import counted
from headwater_schemas.rules import RulesError
from headwater_schemas.times import iso


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rules", type=Path, metavar="FILE", help="the rules to try; otherwise the defaults")
    parser.add_argument("--range", default="7d", help="the incidents of the last 24h, 7d and so on, or all [7d]")
    parser.add_argument("--learn", default="7d", metavar="RANGE", help="learn from this much before it, or all [7d]")
    parser.add_argument("--project", help="one project; otherwise all")
    add_server(parser)
    add_json(parser)
    parser.epilog = "The detectors run in this process. Nothing is stored, and nobody is notified."


def run(args: argparse.Namespace) -> int:
    gc.set_threshold(50_000, 20, 100)
    try:
        rules = load_rules(args.rules)
    except RulesError as error:
        raise CommandError(str(error)) from None
    for warning in rules.warnings:
        print(plain(warning), file=sys.stderr)
    since = max(0.0, time.time() - _seconds("--range", args.range))
    server, backtest = Server(args), Backtest(rules)
    count, until = _read(server, backtest, args.project, max(0.0, since - _seconds("--learn", args.learn)))
    if not count:
        raise CommandError(f"no stored event arrived in the last {args.range}")
    sent = _sent(server, args.project, args.range)
    with progress_bar("Detecting", count) as progress:
        pairings = paired(sent, backtest.run(until, progress), since)
    if args.json:
        print_json({"since": iso(since), "until": iso(until), "events": count, "incidents": pairings})
    else:
        print(*map(plain, _lines(pairings, count)), sep="\n")
    return 0


def _seconds(flag: str, written: str) -> float:
    try:
        return float("inf") if written.strip().lower() == "all" else parse_duration(written)
    except ValueError:
        raise CommandError(f"{flag}: {written!r:.40} is not a range: use a duration such as 7d, or all") from None


def _read(server: Server, backtest: Backtest, project: str | None, since: float) -> tuple[int, float]:
    """Returns how many events there were, and until when."""
    asked, count = {"project": project, "since": iso(since)}, 0
    with progress_bar("Reading", None) as progress:
        while True:
            page = server.get("/api/history", asked)
            backtest.add(msgspec.convert(page["events"], list[Event]))
            count += len(page["events"])
            progress(len(page["events"]))
            if not page["next"]:
                return count, page["until"]
            asked |= page["next"] | {"until": page["until"]}


def _sent(server: Server, project: str | None, within: str) -> list[Incident]:
    incidents: list[Incident] = []
    while True:
        page = server.get(
            "/api/incidents", {"project": project, "state": "all", "range": within, "offset": len(incidents)}
        )
        incidents += msgspec.convert(page["incidents"], list[Incident])
        if not page["more"]:
            return incidents


def _lines(pairings: list[Pairing], events: int) -> list[str]:
    lines = []
    for pairing in pairings:
        sent, new = pairing.sent, pairing.would_send
        if incident := new or sent:
            word = "both" if sent and new else "added" if new else "spared"
            notes = [f"sent as {sent.severity}"] if sent and sent.severity != incident.severity else []
            notes += ["marked a false alarm"] if sent and sent.state == "false_alarm" else []
            heading = f"{word:<7}{incident.opened_at[:19]}Z  {incident.severity.upper():<6}{incident.project}"
            lines += [heading + "".join(f", {note}" for note in notes), f"       {incident.text}", ""]
    would, were = (sum(getattr(each, side) is not None for each in pairings) for side in ("would_send", "sent"))
    both = would + were - len(pairings)
    return [
        *lines,
        f"These rules would have sent {counted(would, 'incident')}, against {were:,} sent: "
        f"{both:,} in both, {would - both:,} added and {were - both:,} spared. {counted(events, 'event')} read.",
    ]
