"""What every command shares."""

import argparse
import os
import re
import sys

import msgspec

# Control characters, and those that reorder text: either would let a name redraw the terminal.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class CommandError(Exception):
    """The command could not run. The message goes to standard error, and the exit code is 2."""


def plain(text: object) -> str:
    """Users' text, safe for one line of a terminal."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_setting(
    parser: argparse.ArgumentParser, flag: str, help: str, default: object = None, **options: object
) -> None:
    """A flag that falls back on its HEADWATER_* variable."""
    variable = "HEADWATER_" + flag.lstrip("-").replace("-", "_").upper()
    shown = f"{help} [{variable}]" if default is None else f"{help} [{variable}; default {default}]"
    parser.add_argument(flag, default=os.environ.get(variable) or default, help=shown, **options)  # type: ignore[arg-type]


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n")
    sys.stdout.buffer.flush()
