"""`headwater top`."""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from headwater_pipeline.cli.common import add_json, add_server, print_json
from headwater_pipeline.cli.output import SEVERITY_STYLES
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server
from headwater_pipeline.terminal import plain
from headwater_schemas.durations import format_duration
from headwater_schemas.finding import SEVERITY_RANK
from headwater_schemas.plurals import counted

Row = dict[str, Any]

_UNKNOWN = Text("-", "dim")
_STATE_STYLES = {"active": "green", "thinking": "cyan", "waiting": "blue", "stuck": "red", "hallucinating": "red"}
_WIDEST_CELL = 28
_FINDINGS_SHOWN = 5


class _Column(NamedTuple):
    title: str
    cell: Callable[[Row], Text]
    # In a narrow terminal, the highest goes first. 0 always stays.
    spare: int = 0
    is_number: bool = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", help="only this project")
    parser.add_argument("--once", action="store_true", help="print every agent once, as when output is not a terminal")
    parser.add_argument("--interval", type=float, default=1.0, metavar="SECONDS", help="between updates (default 1)")
    add_server(parser)
    add_json(parser)
    parser.epilog = "Ctrl-C quits. With --once or --json, exits 1 if an agent has an open alert."


def run(args: argparse.Namespace) -> int:
    if not 0.1 <= args.interval <= 3600:
        raise CommandError("--interval must be from 0.1 to 3600 seconds")
    server, console = Server(args), Console(highlight=False)

    is_watching = console.is_terminal and not (args.once or args.json)

    def fetch() -> list[Row]:
        """A screen shows one page of them. Printed once, the list is whole."""
        found: list[Row] = []
        while True:
            reply = server.get("/api/agents", {"project": args.project, "offset": len(found)})
            found += reply["agents"]
            if is_watching or not reply.get("more"):
                return found

    agents = fetch()
    if args.json:
        print_json({"agents": agents})
    elif not is_watching:
        console.print(render(agents, console.width))
    else:
        _watch(console, agents, fetch, args.interval)
        return 0
    return int(any(finding["severity"] == "alert" for agent in agents for finding in agent["findings"]))


def _watch(console: Console, agents: list[Row], fetch: Callable[[], list[Row]], interval: float) -> None:
    """Redraw until Ctrl-C. While the server does not answer, the last view stays, marked as old."""
    fetched, problem = time.monotonic(), None
    try:
        with Live(console=console, screen=True, auto_refresh=False) as screen:
            while True:
                screen.update(render(agents, console.width, console.height, problem), refresh=True)
                time.sleep(interval)
                try:
                    agents, fetched, problem = fetch(), time.monotonic(), None
                except CommandError as error:
                    problem = f"This view is {format_duration(time.monotonic() - fetched)} old: {error}"
    except KeyboardInterrupt:
        return


def render(agents: list[Row], width: int, height: int | None = None, problem: str | None = None) -> Group:
    """A summary, a row for each agent and the findings, cut to `height` lines if that is given."""
    findings = sorted(
        (finding for agent in agents for finding in agent["findings"]), key=lambda each: SEVERITY_RANK[each["severity"]]
    )
    notes = [_finding_line(finding) for finding in findings[: _FINDINGS_SHOWN if height else None]]
    shown = agents[: max(1, height - len(notes) - 5)] if height else agents
    heading = [_summary(agents, findings), Text(plain(problem or ""), "bold red")]
    if len(shown) < len(agents):
        notes.insert(0, Text(f"... and {len(agents) - len(shown):,} more: --once lists them all", "dim"))
    for line in heading + notes if height else ():
        line.truncate(width, overflow="ellipsis")
    if not agents:
        return Group(*heading, Text("No agent has sent an event yet."))
    return Group(*heading, _table(shown, width), Text(), *notes)


def _summary(agents: list[Row], findings: list[Row]) -> Text:
    severities = Counter(finding["severity"] for finding in findings)
    parts = (
        counted(len(agents), "agent"),
        counted(sum(agent["open_streams"] for agent in agents), "stream"),
        f"{sum(agent['token_rate'] or 0 for agent in agents if not agent['stale']):,.0f} tokens/s",
        counted(severities["alert"], "alert"),
        counted(severities["warn"], "warning"),
    )
    return Text.assemble(("Headwater", "bold"), "  ", " · ".join(parts))


def _finding_line(finding: Row) -> Text:
    label = (f"{finding['severity'].upper():5}", SEVERITY_STYLES[finding["severity"]])
    return Text.assemble(label, " ", (plain(finding["code"]), "bold"), " ", plain(finding["detail"]))


def _table(agents: list[Row], width: int) -> Table:
    several_projects = len({agent["project"] for agent in agents}) > 1
    columns = [column for column in _COLUMNS if several_projects or column.title != "PROJECT"]
    cells = {column: [column.cell(agent) for agent in agents] for column in columns}
    widths = {
        column: min(_WIDEST_CELL, max(cell_len(column.title), *(cell.cell_len for cell in cells[column])))
        for column in columns
    }
    while sum(widths[column] + 2 for column in columns) > width and any(column.spare for column in columns):
        columns.remove(max(columns, key=lambda column: column.spare))
    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        justify: Any = "right" if column.is_number else "left"
        table.add_column(column.title, justify=justify, no_wrap=True, max_width=widths[column])
    for row in zip(*(cells[column] for column in columns), strict=True):
        table.add_row(*row)
    return table


def _field(name: str, show: Callable[[Any], str] = plain) -> Callable[[Row], Text]:
    return lambda agent: _UNKNOWN if agent[name] is None else Text(show(agent[name]))


def _milliseconds(value: float) -> str:
    return f"{value:.0f}ms" if value < 1000 else f"{value / 1000:.1f}s"


def _progress(value: float) -> str:
    """Senders report either a share or a percentage."""
    return f"{value * 100 if value <= 1 else value:.0f}%"


def _state(agent: Row) -> Text:
    if agent["stale"]:
        return Text(f"stale ({agent['state']})", "yellow")
    return Text(agent["state"], _STATE_STYLES.get(agent["state"], "dim")) if agent["state"] else _UNKNOWN


def _health(agent: Row) -> Text:
    health = agent["health"]
    if health is None:
        return _UNKNOWN
    return Text(f"{health:.0f}", "green" if health >= 80 else "yellow" if health >= 50 else "red")


def _parts(agent: Row) -> Text:
    parts = (agent[f"health_{name}"] for name in ("rate", "stability", "latency", "errors"))
    return Text(" ".join("   -" if part is None else f"{part:4.0f}" for part in parts), "dim")


def _codes(agent: Row) -> Text:
    counts = Counter((finding["code"], finding["severity"]) for finding in agent["findings"])
    return Text(", ").join(
        Text(plain(code) + (f" x{count}" if count > 1 else ""), SEVERITY_STYLES[severity])
        for (code, severity), count in counts.items()
    )


_COLUMNS = (
    _Column("PROJECT", _field("project"), spare=1, is_number=False),
    _Column("AGENT", _field("agent"), is_number=False),
    _Column("STATE", _state, is_number=False),
    _Column("FOR", _field("time_in_state_s", format_duration), spare=2),
    _Column("STREAMS", _field("open_streams"), spare=5),
    _Column("TOK/S", _field("token_rate", "{:,.0f}".format)),
    _Column("TTFT", _field("ttft_ms", _milliseconds), spare=7),
    _Column("GAP", _field("token_gap_ms", _milliseconds), spare=8),
    _Column("TOOL", _field("tool"), spare=4, is_number=False),
    _Column("DONE", _field("progress", _progress), spare=6),
    _Column("HEALTH", _health),
    _Column("RATE STAB  LAT  ERR", _parts, spare=10),
    _Column("RISK", _field("hallucination_risk", "{:.2f}".format), spare=9),
    _Column("SEEN", _field("silent_s", format_duration), spare=3),
    _Column("FINDINGS", _codes, is_number=False),
)
