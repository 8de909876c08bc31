"""The `headwater` command. Only the chosen command's module is imported, so that each starts quickly."""

import argparse
import importlib
import io
import os
import sys

from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.compiled import use_compiled
from headwater_pipeline.terminal import plain

COMMANDS = {
    "demo": "Run the server with a simulated team of agents that goes wrong",
    "serve": "Serve the routes and pages, and store results; without --kafka, also detect",
    "worker": "Run intake, the detectors and the notifier on Kafka",
    "doctor": "Check a deployment from end to end, and say what to mend",
    "topics": "Print the Kafka topics, settings and ACLs to ask an administrator for",
    "check": "Judge liveness now, from a rules file and an event log",
    "analyze": "Run every detector over files of events or OTLP/JSON, storing nothing",
    "backtest": "Show which incidents other rules would have sent on the stored events",
    "emit": "Send one event",
    "send": "Send a file of events or OTLP/JSON",
    "run": "Run a Python program with its model clients and frameworks instrumented",
    "incidents": "List incidents, and acknowledge, snooze or resolve them",
    "findings": "List findings",
    "drift": "Show what is drifting, root first",
    "compare": "Compare versions; exit 1 on a regression",
    "report": "Report on one run",
    "costs": "Show what model calls cost, by any label",
    "top": "Watch each agent's state, rate, health and findings",
    "sql": "Run a read-only query",
    "mcp": "Serve findings to an assistant over MCP",
    "replay": "Turn a recorded run into a test, or compare two recordings",
    "export": "Write stored runs as OTLP",
    "rejected": "List the input that was set aside, or send it again",
    "delete": "Delete a project, a run or a user from the store",
}
# These belong to the SDK, which parses its own arguments.
_SDK_COMMANDS = {"run": "headwater.launcher"}
_PROTOBUF = "headwater_pipeline.ingest.otlp.wire.from_protobuf"
_CLIENTS = ("headwater_pipeline.kafka.", "headwater_pipeline.store.", _PROTOBUF)
_OTHER_DETECTORS = (
    "headwater_processors.drift.",
    "headwater_processors.live.",
    "headwater_processors.runs.",
    "headwater_processors.activity.",
    "headwater_processors.monitors.",
    "headwater_processors.traces.",
    "headwater_pipeline.ingest.",
)
# With the compiled modules that each has no use for. Importing them would double the time that it takes to start.
_COMPILED_COMMANDS: dict[str, tuple[str, ...]] = {
    "demo": (),
    "serve": (),
    "worker": (_PROTOBUF,),
    "analyze": _CLIENTS,
    "backtest": _CLIENTS,
    "check": (*_CLIENTS, *_OTHER_DETECTORS, "headwater_pipeline.engine.arrival_buffer"),
}


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(arguments)
    except BrokenPipeError:
        # The reader, such as `head`, has enough. Python would otherwise complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (CommandError, OSError) as error:
        print(f"headwater {arguments[0]}: {_describe(error)}", file=sys.stderr)
        return 2
    except Exception as error:
        # Exit code 1 means an alert, so a fault of ours must not end that way.
        sys.excepthook(type(error), error, error.__traceback__)
        return 2


def _dispatch(arguments: list[str]) -> int:
    name = arguments[0] if arguments else ""
    if name in _SDK_COMMANDS:
        return int(importlib.import_module(_SDK_COMMANDS[name]).main(arguments[1:]))
    if name not in COMMANDS:
        return _overview(arguments)
    if name in _COMPILED_COMMANDS:
        use_compiled(unused=_COMPILED_COMMANDS[name])
    command = importlib.import_module(f"headwater_pipeline.cli.{name}")
    parser = argparse.ArgumentParser(prog=f"headwater {name}", description=f"{COMMANDS[name]}.")
    command.configure(parser)
    return int(command.run(parser.parse_args(arguments[1:])))


def _overview(arguments: list[str]) -> int:
    from importlib.metadata import version

    parser = argparse.ArgumentParser(
        prog="headwater",
        description="A streaming monitor for multi-agent LLM systems. Start with `headwater demo`.",
        epilog="Exit codes: 0 healthy, 1 an alert, 2 could not run.",
    )
    parser.add_argument("--version", action="version", version=f"headwater {version('headwater')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(arguments)
    parser.print_help(sys.stderr)
    return 2


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return plain(f"{error.filename}: {error.strerror}")
    return "\n".join(map(plain, str(error).split("\n")))
