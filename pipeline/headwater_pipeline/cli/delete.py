"""`headwater delete`."""

import argparse
import sys

from headwater_pipeline.cli.common import add_json, add_server, print_json
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server
from headwater_pipeline.terminal import plain


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", required=True)
    parser.add_argument("--run", metavar="RUN_ID", help="delete only this run")
    parser.add_argument("--yes", action="store_true", help="do not ask first")
    add_server(parser)
    add_json(parser)
    parser.epilog = "Kafka keeps its copy until its retention ends, and detectors keep what they have learned."


def run(args: argparse.Namespace) -> int:
    what = plain(f"project {args.project!r}" if args.run is None else f"run {args.run!r} of project {args.project!r}")
    if not args.yes and not (sys.stdin.isatty() and input(f"Delete {what} for good? [y/N] ").lower() in ("y", "yes")):
        raise CommandError(f"nothing was deleted; give --yes to delete {what}")
    reply = Server(args).delete("/api/data", {"project": args.project, "run_id": args.run})
    if args.json:
        print_json(reply)
    else:
        print(f"Deleted {what} from {len(reply['tables'])} tables.")
    return 0
