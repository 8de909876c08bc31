"""`replay test`, `replay diff` and `replay show`, for `headwater` and for `python -m headwater`."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from headwater.replaying.differences import diff
from headwater.replaying.format.matching import printable
from headwater.replaying.format.recordings import Recording
from headwater.replaying.format.sources import load_recording
from headwater.replaying.format.summaries import outline
from headwater.replaying.writing import write_test

_SOURCE = "a recording's file, or the id of a run or a finding"


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    test = actions.add_parser("test", help="write a pytest file and its fixture")
    test.add_argument("source", metavar="RUN_OR_FINDING", help=_SOURCE)
    test.add_argument(
        "-o", "--out", "--output", help="a directory or a .py file (default: tests/ if it exists, else .)"
    )
    test.add_argument("--name", help="call the test test_NAME")
    test.add_argument("--entry", metavar="MODULE:FUNCTION", help="what starts the application, if not as recorded")
    test.add_argument("--force", action="store_true", help="replace files that exist")
    compare = actions.add_parser("diff", help="show the first and every changed decision; exit 1 if there is one")
    compare.add_argument("a", metavar="A", help=_SOURCE)
    compare.add_argument("b", metavar="B", help=_SOURCE)
    show = actions.add_parser("show", help="list the decisions with their numbers")
    show.add_argument("source", metavar="RUN_OR_FINDING", help=_SOURCE)
    for each in (test, compare, show):
        each.add_argument("--project", help="needed only if several projects have a run of this id")
        each.add_argument("--partial", action="store_true", help="accept a recording that is incomplete")
        each.add_argument("--url", help="where `headwater serve` listens [HEADWATER_URL]")
        each.add_argument("--token", help="bearer token [HEADWATER_READ_TOKEN]")
        each.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    """Returns the exit code, which is 2 with a message on standard error if it could not run."""
    try:
        return {"test": _test, "diff": _diff, "show": _show}[args.action](args)
    except BrokenPipeError:
        raise
    except (ValueError, OSError) as error:
        print(f"headwater replay: {printable(str(error))}", file=sys.stderr)
        return 2


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m headwater replay")
    configure(parser)
    return run(parser.parse_args(argv))


def _load(source: str, args: argparse.Namespace) -> Recording:
    return load_recording(source, partial=args.partial, url=args.url, token=args.token, project=args.project)


def _test(args: argparse.Namespace) -> int:
    out = args.out or ("tests" if Path("tests").is_dir() else ".")
    written = write_test(_load(args.source, args), out, entry=args.entry, name=args.name, force=args.force)
    if args.json:
        print(json.dumps(dataclasses.asdict(written), indent=2, default=str))
        return 0
    print(f"Wrote {written.test} and {written.fixture}. Read the fixture before you commit it.")
    if not written.runnable:
        print("The recording does not say how to start the application: add that call to the test, or give --entry.")
    return 0


def _diff(args: argparse.Namespace) -> int:
    found = diff(_load(args.a, args), _load(args.b, args))
    first = found.first and dataclasses.asdict(found.first)
    print(json.dumps({"first": first, **dataclasses.asdict(found)}, indent=2) if args.json else found)
    return int(bool(found))


def _show(args: argparse.Namespace) -> int:
    recording = _load(args.source, args)
    if args.json:
        print(json.dumps(recording.to_dict(), indent=2))
        return 0
    for each in recording.decisions:
        print(printable(f"{each}{f', inside {each.parent}' if each.parent else ''}: {outline(each)}"))
    return 0
