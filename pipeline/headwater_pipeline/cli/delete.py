"""`headwater delete`."""

import argparse
import sys

from headwater_pipeline.cli.common import add_json, add_server, print_json
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server
from headwater_pipeline.terminal import plain
from headwater_schemas.plurals import counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", help="the project; with --user, leave it out to mean every project")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--run", metavar="RUN_ID", help="delete only this run")
    only.add_argument("--user", metavar="USER_ID", help="delete only this user's runs, conversations and scores")
    parser.add_argument("--yes", action="store_true", help="do not ask first")
    add_server(parser)
    add_json(parser)
    parser.epilog = "Kafka keeps its copy until its retention ends, and detectors keep what they have learned."


def run(args: argparse.Namespace) -> int:
    if args.project is None and args.user is None:
        raise CommandError("give --project, or --user")
    what = "every project" if args.project is None else f"project {args.project!r}"
    for kind, name in (("run", args.run), ("user", args.user)):
        what = plain(what if name is None else f"{kind} {name!r} of {what}")
    if not args.yes and not (sys.stdin.isatty() and input(f"Delete {what} for good? [y/N] ").lower() in ("y", "yes")):
        raise CommandError(f"nothing was deleted; give --yes to delete {what}")
    reply = Server(args).delete("/api/data", {"project": args.project, "run_id": args.run, "user_id": args.user})
    if args.json:
        print_json(reply)
    else:
        runs = f", with {counted(reply['runs'], 'run')}," if "runs" in reply else ""
        print(f"Deleted {what}{runs} from {len(reply['tables'])} tables.")
    return 0
