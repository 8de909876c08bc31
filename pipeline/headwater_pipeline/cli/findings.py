"""`headwater findings`."""

import argparse

import msgspec
from msgspec.structs import replace

from headwater_pipeline.cli.common import add_json, add_server, print_json
from headwater_pipeline.cli.output import print_findings
from headwater_pipeline.client.server import Server
from headwater_pipeline.queries.wording import current_detail
from headwater_schemas.finding import SEVERITY_RANK, Finding


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", help="only this project")
    parser.add_argument("--agent", help="only this agent")
    parser.add_argument("--code", action="append", help="only this code, such as silent; may be repeated")
    parser.add_argument("--state", choices=("open", "resolved", "all"), default="open", help="default: open")
    parser.add_argument("--all", dest="state", action="store_const", const="all", help="the same as --state all")
    parser.add_argument("--min-severity", choices=list(SEVERITY_RANK), default="info")
    parser.add_argument("--limit", type=int, help="at most this many, most severe first")
    parser.add_argument("--newest", dest="order", action="store_const", const="newest", help="newest first")
    add_server(parser)
    add_json(parser)
    parser.epilog = "Exits 1 if a listed alert is open."


def run(args: argparse.Namespace) -> int:
    server = Server(args)
    server.require_project(args.project)
    names = ("project", "agent", "code", "state", "min_severity", "limit", "order")
    reply = server.get("/api/findings", {name: getattr(args, name) for name in names})
    findings = msgspec.convert(reply["findings"], list[Finding])
    if args.json:
        print_json(reply)
    elif findings:
        print_findings([replace(each, detail=current_detail(each)) for each in findings])
        if reply["more"]:
            print("There are more: raise --limit, or narrow the list.")
    else:
        print("No findings." if args.state == "all" else f"No {args.state} findings.")
    return int(any(finding.severity == "alert" and not finding.resolved_at for finding in findings))
