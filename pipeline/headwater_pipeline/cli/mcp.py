"""`headwater mcp`."""

import argparse
import sys
from pathlib import Path

from headwater_pipeline.cli.common import add_server, add_setting
from headwater_pipeline.client.server import Server
from headwater_pipeline.mcp.findings import FindingTools
from headwater_pipeline.mcp.history import HistoryTools
from headwater_pipeline.mcp.pulse import PulseTools
from headwater_pipeline.mcp.server import create_server
from headwater_pipeline.rules.suggestions import DEFAULT_MODEL, Suggester


def configure(parser: argparse.ArgumentParser) -> None:
    add_server(parser)
    add_setting(parser, "--write-token", "the server's write token, which adds the tool for triage", metavar="TOKEN")
    add_setting(parser, "--rules", "the rules for pulse_status, if a call names none", type=Path, metavar="FILE")
    parser.add_argument("--events", type=Path, metavar="FILE", help="the log for pulse_status, if a call names none")
    parser.add_argument(
        "--suggest",
        nargs="?",
        const=DEFAULT_MODEL,
        metavar="MODEL",
        help=f"send a finding to Anthropic for more next checks; needs ANTHROPIC_API_KEY [MODEL: {DEFAULT_MODEL}]",
    )
    parser.epilog = "An MCP client starts this command, and speaks to it on standard input and output."


def run(args: argparse.Namespace) -> int:
    if sys.stdin.isatty():
        print("Waiting for an MCP client. Add `headwater mcp` to your assistant's servers.", file=sys.stderr)
    server = Server(args)
    findings = FindingTools(server, Suggester(args.suggest) if args.suggest else None)
    pulse = PulseTools(args.rules, args.events)
    create_server(findings, HistoryTools(server), pulse, may_write=bool(args.write_token)).run("stdio")
    return 0
