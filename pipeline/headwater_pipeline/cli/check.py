"""`headwater check`: liveness now, with agent-pulse's flags, variables, output and state file."""

import argparse
import os
import sys
import time
from pathlib import Path
from typing import Any

from headwater_pipeline.checking import check_log
from headwater_pipeline.checking.display import as_json, as_text
from headwater_pipeline.checking.state import STATE_FILE
from headwater_pipeline.cli.common import add_json, print_json
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.rules.file import load_rules
from headwater_pipeline.terminal import plain
from headwater_processors.liveness import Evaluation
from headwater_schemas.rules import Rules, RulesError
from headwater_schemas.times import parse_time


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 healthy, 1 an alert, 2 could not run."
    parser.add_argument("--rules", required=True, type=Path, metavar="FILE", help="the rules, in JSON or YAML")
    parser.add_argument(
        "--events", required=True, metavar="FILE", help="the event log, or - for standard input; if missing, an alert"
    )
    parser.add_argument("--now", metavar="TIME", help="judge as of this ISO 8601 or epoch time, ignoring later events")
    for flag, name, purpose in (
        ("--webhook", "WEBHOOK", 'POST {"text": ...} here for new, repeated and resolved findings'),
        ("--heartbeat-url", "HEARTBEAT", "GET this after every completed evaluation"),
    ):
        variables = (f"HEADWATER_{name}_URL", f"HEADWATER_{name}", f"AGENT_PULSE_{name}_URL")
        default = next(filter(None, map(os.environ.get, variables)), None)
        parser.add_argument(flag, default=default, metavar="URL", help=f"{purpose} [{variables[0]} or {variables[-1]}]")
    parser.add_argument(
        "--state", type=Path, metavar="FILE", help=f"what the webhook was told [default {STATE_FILE} beside the rules]"
    )
    add_json(parser)
    parser.add_argument("--no-colour", "--no-color", action="store_true", help="plain text [NO_COLOR]")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"headwater {version('headwater')}")
        parser.exit()


def run(args: argparse.Namespace) -> int:
    rules = _load(args.rules)
    now = _now(args.now)
    evaluation = _evaluate(rules, args.events, now)
    for hint in evaluation.hints:
        _warn(f"warning: {hint}")
    # Before the report, so that a closed pipe cannot cost a page.
    notification, heartbeat = _call_out(args, rules, evaluation)
    if args.json:
        print_json({**as_json(evaluation), "notification": notification, "heartbeat": heartbeat})
    else:
        text = as_text(evaluation, colour=sys.stdout.isatty() and not (args.no_colour or os.environ.get("NO_COLOR")))
        # Under cron, the locale may be ASCII.
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
        if notification and notification["sent"]:
            print(f"\nTold the webhook: {notification['alerts']} open, {notification['resolved']} resolved.")
    return 0 if evaluation.healthy else 1


def _load(path: Path) -> Rules:
    try:
        rules = load_rules(path)
    except RulesError as error:
        raise CommandError("\n  ".join(["the rules cannot be used:", *map(plain, error.problems)])) from None
    if not rules.checks:
        raise CommandError(f"{path}: checks: must be a list of at least one check")
    for warning in rules.warnings:
        _warn(f"warning: {path}: {warning}")
    return rules


def _now(written: str | None) -> float:
    try:
        return time.time() if written is None else parse_time(written)
    except ValueError as error:
        raise CommandError(f"--now: {error}") from None


def _evaluate(rules: Rules, log: str, now: float) -> Evaluation:
    if not (sys.stderr.isatty() and Path(log).is_file()):
        return check_log(rules, log, now)
    # Only a terminal pays for importing the bar.
    from headwater_pipeline.cli.output import progress_bar, total_size

    with progress_bar("Checking", total_size([log])) as progress:
        return check_log(rules, log, now, progress)


def _call_out(args: argparse.Namespace, rules: Rules, evaluation: Evaluation) -> tuple[Any, Any]:
    if not (args.webhook or args.heartbeat_url):
        return None, None
    # Importing an HTTP client takes longer than checking a small log.
    from headwater_pipeline.checking.calls import notify, ping

    state = args.state or args.rules.parent / STATE_FILE
    return (
        notify(args.webhook, evaluation, rules.cooldown, state, _warn) if args.webhook else None,
        ping(args.heartbeat_url, _warn) if args.heartbeat_url else None,
    )


def _warn(text: str) -> None:
    print(f"headwater check: {plain(text)}", file=sys.stderr)
