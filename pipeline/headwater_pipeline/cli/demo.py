"""`headwater demo`."""

import argparse
import asyncio
import json
import signal
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from headwater_pipeline.cli import serve
from headwater_pipeline.cli.output import SEVERITY_STYLES
from headwater_pipeline.demo import RULES
from headwater_pipeline.demo.feeding import feed, news
from headwater_pipeline.terminal import plain
from headwater_pipeline.web.guard import is_loopback
from headwater_pipeline.web.services import Services
from headwater_schemas.incident import Incident

_MAX_HOURS = 240
_FLAG_ONLY = ("home", "rules", "kafka", "clickhouse", "alertmanager", "webhook", "heartbeat_url", "public_url")


def configure(parser: argparse.ArgumentParser) -> None:
    serve.configure(parser)
    parser.set_defaults(**dict.fromkeys(_FLAG_ONLY))
    parser.epilog = (
        f"Variables do not set {', '.join('--' + name.replace('_', '-') for name in _FLAG_ONLY)} here, "
        "so that simulated events never reach a real installation or its pager."
    )
    for action in parser._actions:
        if action.dest == "home":
            action.help = "keep the state in this directory [default: a temporary one]"
        elif action.dest == "rules":
            action.help = "use this rules file in place of the demo's own"
    parser.add_argument("--seconds", type=_seconds, metavar="N", help="stop after this long [default: at Ctrl-C]")
    parser.add_argument("--hours", type=_hours, default=5, help=f"hours of history, 2 to {_MAX_HOURS} [default 5]")
    parser.add_argument("--seed", type=int, default=1, help="seed of the simulation [default 1]")


def run(args: argparse.Namespace) -> int:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="headwater-demo-")))
        args.home = args.home or scratch / "home"
        rules = scratch / "rules.json"
        rules.write_text(json.dumps(RULES, indent=2))
        if args.kafka:
            print(f"Detection is the workers'. Start one with: headwater worker --kafka {args.kafka} --rules {rules}")
        else:
            args.rules = args.rules or rules
        return serve.run(args, beside=lambda services: _play(args, services))


async def _play(args: argparse.Namespace, services: Services) -> None:
    host = args.host if is_loopback(args.host) and ":" not in args.host else "localhost"
    url = (args.public_url or f"http://{host}:{args.port}").rstrip("/")
    console = Console(highlight=False)
    console.print(Text.assemble("\nOpen ", (f"{url}/", "bold underline")), soft_wrap=True)
    console.print(
        "A simulated team writes briefings. A release 50 minutes ago is hurting it. Within a minute a provider will go "
        "down, a mailer will fail, a run will loop, a stream will hang, another will run away and an agent will go "
        "silent. Ctrl-C stops.\n"
    )

    async def tell() -> None:
        async for incident in news(services):
            _print(console, incident, url)

    with suppress(TimeoutError):
        async with asyncio.timeout(args.seconds), asyncio.TaskGroup() as tasks:
            tasks.create_task(feed(services, args.hours, args.seed))
            tasks.create_task(tell())
    signal.raise_signal(signal.SIGTERM)


def _print(console: Console, incident: Incident, url: str) -> None:
    if incident.resolved_at:
        console.print(Text.assemble(("ENDED ", "green"), plain(incident.title)), soft_wrap=True)
        return
    label = (f"{incident.severity.upper():6}", SEVERITY_STYLES[incident.severity])
    console.print(Text.assemble(label, (plain(incident.title), "bold")), soft_wrap=True)
    text = incident.latest_text.removeprefix(f"{incident.title}. ")
    console.print(Padding(Text(plain(text)), (0, 0, 0, 6), expand=False))
    console.print(Text(f"      {url}/incidents/{incident.id}", "dim"), soft_wrap=True)


def _seconds(text: str) -> float:
    if not 0 < float(text) < 1e9:
        raise argparse.ArgumentTypeError("must be a number over 0")
    return float(text)


def _hours(text: str) -> float:
    if not 2 <= float(text) <= _MAX_HOURS:
        raise argparse.ArgumentTypeError(f"must be from 2 to {_MAX_HOURS}")
    return float(text)
