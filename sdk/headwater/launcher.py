"""`python -m headwater run CMD...`: start a program with capture turned on in each of its Python processes."""

import argparse
import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from headwater.core.record_policy import parse_policy
from headwater.core.settings import DEFAULT_URL, DESTINATIONS, load_settings, variable

BOOT_DIRECTORY = Path(__file__).resolve().parent / "boot"
_LABELS = ("project", "agent", "task_type", "version", "service", "environment")
_SWITCHES = ("content", "hash_user_ids")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="headwater run",
        description="Run a Python program and capture its model calls and agent frameworks, with no change to it.",
        epilog="Each option has a variable, such as HEADWATER_URL. Example: headwater run python app.py",
        allow_abbrev=False,
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--kafka", metavar="HOST:PORT", help="send events to Kafka")
    where.add_argument("--url", help=f"send events to headwater serve (the default, at {DEFAULT_URL})")
    where.add_argument("--file", help="append events to a JSON Lines file")
    parser.add_argument("--project", help="the project that the events belong to")
    parser.add_argument("--agent", help="the agent of calls outside any other (default: the program's name)")
    parser.add_argument("--task-type", help="the kind of task that its runs do")
    parser.add_argument("--version", help="the version of your application")
    parser.add_argument("--service", help="the name of this service")
    parser.add_argument("--environment", help="where it runs, such as production")
    parser.add_argument("--hash-user-ids", action="store_true", help="send a hash in place of each user's id")
    parser.add_argument("--content", action="store_true", help="also send prompts, arguments and results")
    parser.add_argument(
        "--record",
        metavar="WHICH",
        type=_record_policy,
        help="record runs for replay; alone it means all, or give failed, a share such as 10%%, or failed,10%%",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="CMD...", help="the program and its arguments")
    return parser


def _record_policy(text: str) -> str:
    try:
        parse_policy(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _with_record_policy(argv: list[str]) -> list[str]:
    """Give a bare `--record` its value, or the command would be taken for that."""
    index = 0
    while index < len(argv) and argv[index].startswith("--") and argv[index] != "--":
        following = "".join(argv[index + 1 : index + 2])
        if argv[index] == "--record" and not re.fullmatch(r"(all|off|failed|[\d.]+%?)(,.*)?", following):
            argv[index] = "--record=all"
        index += 1 if "=" in argv[index] or argv[index][2:].replace("-", "_") in _SWITCHES else 2
    return argv


def _environment(options: argparse.Namespace) -> dict[str, str]:
    chosen = {name: value for name in (*DESTINATIONS, *_LABELS, "record") if (value := getattr(options, name))}
    if chosen.keys().isdisjoint(DESTINATIONS):
        chosen |= {name: value for name in DESTINATIONS if (value := variable(name))}
    if chosen.keys().isdisjoint(DESTINATIONS):
        print(f"headwater: no --kafka, --url or --file was given, so events go to {DEFAULT_URL}", file=sys.stderr)
        chosen["url"] = DEFAULT_URL
    if "file" in chosen:
        chosen["file"] = str(Path(chosen["file"]).expanduser().absolute())
    if options.content:
        chosen["content"] = "1"
    if options.hash_user_ids:
        chosen["hash_user_ids"] = load_settings({}).user_id_key or "1"
    environment = dict(os.environ)
    for name in DESTINATIONS:
        environment.pop(f"HEADWATER_{name.upper()}", None)
    environment |= {f"HEADWATER_{name.upper()}": value for name, value in chosen.items()}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, (str(BOOT_DIRECTORY), os.environ.get("PYTHONPATH"))))
    return environment


def main(argv: Sequence[str]) -> int:
    """Replace this process with the command in `argv`, the arguments that follow `run`.

    Signals and the exit code are then the command's own. Returns 2 if it cannot be started.
    """
    parser = _parser()
    options = parser.parse_args(_with_record_policy(list(argv)))
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        parser.error("name a command, as in: headwater run python app.py")
    if command[0].endswith(".py") and Path(command[0]).is_file() and not os.access(command[0], os.X_OK):
        command = [sys.executable, *command]
    environment = _environment(options)
    sys.stdout.flush()
    sys.stderr.flush()
    try:
        if os.name == "nt":  # There, exec would return to the shell before the command ends.
            return subprocess.call(command, env=environment)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that.
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"headwater: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        return 2
