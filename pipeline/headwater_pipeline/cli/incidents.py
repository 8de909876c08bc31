"""`headwater incidents`."""

import argparse
import os
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from headwater_pipeline.cli.common import add_json, add_server, print_json
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.incidents import triage
from headwater_pipeline.client.server import Server, segment
from headwater_pipeline.queries.wording import happening, reading, without_title
from headwater_pipeline.terminal import plain
from headwater_schemas.incident import Incident
from headwater_schemas.plurals import counted

_ON_ONE = ("show", "ack", "snooze", "resolve", "false-alarm", "restore", "end-maintenance")
_USAGE = """actions:
  list                     the open incidents, most urgent first (the default)
  show ID                  one incident, with its evidence and history
  ack ID                   say that you are on it, which stops reminders
  snooze ID --for 2h       keep it quiet for a time, unless it gets much worse
  resolve ID               close it
  false-alarm ID           close it, and raise the threshold of its signal
  restore ID               undo a false alarm
  maintenance [--for 1h]   begin a window in which nobody is told; with no --for, list the windows
  end-maintenance ID       end a window early
  stats                    how many notifications were sent, and how many were false

`list` and `show` exit 1 if an alert is open."""

Outcome = tuple[Any, list[str], int]


def configure(parser: argparse.ArgumentParser) -> None:
    actions = ("list", *_ON_ONE, "maintenance", "stats")
    parser.add_argument("action", nargs="?", default="list", choices=actions, metavar="ACTION", help="see below")
    parser.add_argument("id", nargs="?", metavar="ID", help="an incident's id, or a window's")
    parser.add_argument("--project", help="only this project")
    parser.add_argument("--state", choices=("open", "resolved", "all"), default="open", help="default: open")
    parser.add_argument("--all", dest="state", action="store_const", const="all", help="the same as --state all")
    parser.add_argument("--min-severity", choices=("alert", "warn"), default="warn")
    parser.add_argument("--range", help="how far back to look, such as 24h, 7d or all")
    parser.add_argument("--limit", type=int, help="at most this many")
    parser.add_argument("--for", dest="length", metavar="TIME", help="how long to snooze (default 1h) or maintain")
    parser.add_argument("--service", help="the one service that a window covers")
    parser.add_argument("--environment", help="only this environment")
    parser.add_argument("--by", default=os.environ.get("USER"), help="your name, for the history [USER]")
    parser.add_argument("--note", help="a note for the history")
    add_server(parser)
    add_json(parser)
    parser.formatter_class, parser.epilog = argparse.RawDescriptionHelpFormatter, _USAGE


def run(args: argparse.Namespace) -> int:
    if bool(args.id) != (args.action in _ON_ONE):
        raise CommandError(f"{args.action} takes no id" if args.id else f"give an id: {args.action} ID")
    own = {"list": _list, "show": _show, "stats": _stats, "maintenance": _maintain, "end-maintenance": _end_maintenance}
    reply, lines, code = own.get(args.action, _triage)(Server(args), args)
    if args.json:
        print_json(reply)
    else:
        print(*map(plain, lines), sep="\n")
    return code


def _list(server: Server, args: argparse.Namespace) -> Outcome:
    server.require_project(args.project)
    names = ("project", "state", "min_severity", "environment", "range", "limit")
    reply = server.get("/api/incidents", {name: getattr(args, name) for name in names})
    incidents = msgspec.convert(reply["incidents"], list[Incident])
    if not incidents:
        return reply, ["No incidents." if args.state == "all" else f"No {args.state} incidents."], 0
    lines = [line for each in incidents for line in (*_card(each, server), "")]
    counts = Counter(each.severity for each in incidents if not each.resolved_at)
    more = " There are more: raise --limit." * reply["more"]
    lines.append(f"Open: {counted(counts['alert'], 'alert')}, {counted(counts['warn'], 'warning')}.{more}")
    return reply, lines, int(counts["alert"] > 0)


def _show(server: Server, args: argparse.Namespace) -> Outcome:
    reply = server.get(f"/api/incidents/{segment(args.id)}")
    incident = msgspec.convert(reply, Incident)
    evidence, hurt = incident.evidence, incident.evidence.hurt
    sections: dict[str, Sequence[str | None]] = {
        "Could also be": [f"{each.kind} {each.name}" for each in evidence.candidates],
        "Evidence": [
            f"{each.kind} {each.name}, {each.what}: {reading(each.value, each.unit)}"
            + ("" if each.usual is None else f", usually {reading(each.usual, each.unit)}")
            + " (well)" * each.is_well
            for each in evidence.readings
        ],
        "Error": [evidence.error],
        "Change": [evidence.change],
        "Hurt": [
            *(counted(count, name) for name, count in (("run", hurt.runs), ("user", hurt.users)) if count),
            *(
                f"{name}: {', '.join(names)}"
                for name in ("services", "agents", "tenants")
                if (names := getattr(hurt, name))
            ),
        ],
        "Next checks": evidence.next_checks,
        "Example runs": evidence.example_runs,
        "Findings": [", ".join(incident.findings)],
        "History": [
            f"{entry.at}  {happening(entry.action)}"
            + f" by {entry.by}" * bool(entry.by)
            + f": {entry.note}" * bool(entry.note)
            for entry in incident.history
        ],
    }
    lines = _card(incident, server)
    for title, entries in sections.items():
        if given := [f"  {entry}" for entry in entries if entry]:
            lines += ["", title, *given]
    return reply, lines, int(incident.severity == "alert" and not incident.resolved_at)


def _triage(server: Server, args: argparse.Namespace) -> Outcome:
    reply = triage(server, args.id, args.action.replace("-", "_"), _signed(args) | {"for": args.length})
    if not reply["incident"]:
        return reply, ["It is saved, and takes effect in a few seconds."], 0
    if not reply["applied"]:
        return reply, ["It is saved, but has not taken effect yet. The pipeline may be behind."], 0
    return reply, _card(msgspec.convert(reply["incident"], Incident), server), 0


def _stats(server: Server, args: argparse.Namespace) -> Outcome:
    time_range = args.range or "30d"
    reply = server.get("/api/notifications", {"project": args.project, "range": time_range})

    def sent(row: dict[str, Any]) -> str:
        told = f"{counted(row['notifications'], 'notification')} for {counted(row['incidents'], 'incident')}"
        return f"{told}, {row['false_notifications']:,} false"

    lines = [f"Range {time_range}: {sent(reply)}.", *(f"  {row['code']}: {sent(row)}" for row in reply["by_code"])]
    for row in reply["raised_thresholds"]:
        lines += ["", row["threshold"], f"  Undo it with: headwater incidents restore {row['incident']}"]
    return reply, lines, 0


def _maintain(server: Server, args: argparse.Namespace) -> Outcome:
    if args.length:
        body = _signed(args) | {"for": args.length, "service": args.service, "environment": args.environment}
        reply = server.post("/api/maintenance", body, {"project": args.project})
        return reply, [_window(reply)], 0
    if args.service or args.environment or args.note:
        raise CommandError("give --for, such as --for 1h, to begin a window")
    reply = server.get("/api/maintenance", {"project": args.project})
    return reply, list(map(_window, reply["maintenance"])) or ["No maintenance window is in force."], 0


def _end_maintenance(server: Server, args: argparse.Namespace) -> Outcome:
    return server.post(f"/api/maintenance/{segment(args.id)}/end", _signed(args)), ["The window has ended."], 0


def _signed(args: argparse.Namespace) -> dict[str, str | None]:
    return {"by": args.by, "note": args.note}


def _window(window: dict[str, Any]) -> str:
    covered = (window["service"] or "any service") + f" in {window['environment']}" * bool(window["environment"])
    return f"{window['id']}  Nobody is told about {covered} of project {window['project']} until {window['until']}."


def _card(incident: Incident, server: Server) -> list[str]:
    state = incident.state.replace("_", " ") + f" until {incident.snoozed_until}" * (incident.state == "snoozed")
    if incident.resolved_at:
        state = "false alarm, " * (incident.state == "false_alarm") + f"resolved {incident.resolved_at}"
    cause, indent = incident.latest_cause, " " * 6
    text = " ".join(filter(None, [without_title(incident.latest_text, incident.title), incident.raised_threshold]))
    place = " ".join(filter(None, [incident.project, incident.environment]))
    return [
        f"{incident.severity.upper():5} {incident.title}  [{state}]",
        *textwrap.wrap(text, 110, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False),
        f"{indent}cause {cause.kind} {cause.name} · project {place} · opened {incident.opened_at} · id {incident.id}",
        f"{indent}{server.site}/incidents/{segment(incident.id)}",
    ]
