"""What every command shares."""

import argparse
import os
import sys

import msgspec

DEFAULT_URL = "http://127.0.0.1:8470"


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_setting(
    parser: argparse.ArgumentParser, flag: str, help: str, default: object = None, **options: object
) -> None:
    """A flag that falls back on its HEADWATER_* variable."""
    variable = "HEADWATER_" + flag.lstrip("-").replace("-", "_").upper()
    shown = f"{help} [{variable}]" if default is None else f"{help} [{variable}; default {default}]"
    value = os.environ.get(variable, "")
    # Kubernetes sets NAME_PORT to such an address for each Service.
    if variable.endswith("_PORT") and value.startswith(("tcp://", "udp://", "sctp://")):
        value = ""
    parser.add_argument(flag, default=value or default, help=shown, **options)  # type: ignore[arg-type]


def add_server(parser: argparse.ArgumentParser) -> None:
    add_setting(parser, "--url", "where `headwater serve` listens", DEFAULT_URL)
    parser.add_argument("--token", help="bearer token [HEADWATER_READ_TOKEN, or HEADWATER_WRITE_TOKEN to write]")


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n")
    sys.stdout.buffer.flush()
