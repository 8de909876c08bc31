"""`headwater report`."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from headwater_pipeline.cli.common import add_json, add_server, print_json
from headwater_pipeline.cli.output import print_findings
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server, segment
from headwater_pipeline.queries.run_profile import RunProfile
from headwater_pipeline.terminal import plain
from headwater_schemas.durations import format_duration
from headwater_schemas.event import LABELS
from headwater_schemas.finding import Finding
from headwater_schemas.plurals import counted
from headwater_schemas.run import RunSummary
from headwater_schemas.times import iso

_UNKNOWN = "-"
_SHOWN_TURNS = 40


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("run_id", nargs="?", metavar="RUN", help="the run's id")
    which.add_argument("--last", action="store_true", help="the run that began last (the default)")
    which.add_argument("--all", action="store_true", help="list runs, newest first")
    parser.add_argument("--project", help="only this project")
    parser.add_argument("--limit", type=int, default=50, help="how many runs --all lists (default: 50)")
    add_server(parser)
    add_json(parser)
    parser.epilog = "Exits 1 if the run has an open alert."


def run(args: argparse.Namespace) -> int:
    server, project, run_id = Server(args), args.project, args.run_id
    if not run_id:
        listed = server.get("/api/runs", {"project": project, "limit": args.limit if args.all else 1})
        if args.all:
            (print_json if args.json else _print_list)(listed)
            return 0
        if not listed["runs"]:
            raise CommandError("no run has been stored yet. A run appears a few seconds after its first event")
        project, run_id = listed["runs"][0]["project"], listed["runs"][0]["run_id"]
    reply = server.get(f"/api/runs/{segment(run_id)}", {"project": project, "events": 0})
    findings = msgspec.convert(reply["findings"], list[Finding])
    if args.json:
        print_json({name: reply[name] for name in ("summary", "open", "profile", "findings", "scores")})
    else:
        summary, profile = msgspec.convert(reply["summary"], RunSummary), msgspec.convert(reply["profile"], RunProfile)
        _print_run(summary, profile, reply["open"], reply["scores"])
        print()
        if findings:
            print_findings(findings)
        else:
            print("No findings.")
    return int(any(finding.severity == "alert" and not finding.resolved_at for finding in findings))


def _print_list(listed: dict[str, Any]) -> None:
    rows = []
    for row in listed["runs"]:
        figures = (row["turns"], _time(row["wall_ms"]), _money(row["cost_usd"]))
        if row["outcome"] == "open":
            figures = (None, _UNKNOWN, _UNKNOWN)
        rows.append((row["run_id"], row["project"], row["started_at"][:19], row["outcome"], *figures))
    print_table("Runs", ("Run", "Project", "Started (UTC)", "Outcome", "Turns", "Time", "Cost"), rows, texts=4)
    if not rows or listed["more"]:
        print("There are more: raise --limit." if listed["more"] else "No runs.")


def _print_run(run: RunSummary, profile: RunProfile, is_open: bool, scores: list[dict[str, Any]]) -> None:
    outcome = "still open" if is_open else run.outcome + (f" ({run.reason})" if run.reason else "")
    facts = {
        "Run": f"{run.run_id} in project {run.project}",
        "Task": " ".join(filter(None, (run.task_type, run.version))),
        "Goal": run.goal,
        "Outcome": outcome + ("" if run.score is None else f", score {run.score:g}"),
        "Failed": ": ".join(filter(None, (run.failed_agent, run.failed_tool, run.error))),
        "Labels": ", ".join(f"{name} {value}" for name in LABELS[2:] if (value := getattr(run, name))),
        "Flags": ", ".join(run.flags),
        "Scores": ", ".join(f"{each['name']} {each['score']:g}" for each in scores),
        "Time": f"{_time(run.wall_ms)} from {iso(run.started_at)}",
        "Work": f"{counted(run.turns, 'turn')}, {counted(run.llm_calls, 'model call')}, "
        f"{counted(run.tool_calls, 'tool call')}",
        "Tokens": f"{_cell(run.input_tokens)} in, {_cell(run.output_tokens)} out",
        "Cost": _money(run.cost_usd),
        "Route": _chain(run.route),
        "Critical": f"{_turns(run, run.critical_path)} ({_time(run.critical_path_ms)})" if run.parallel else None,
    }
    for name, fact in facts.items():
        if fact:
            print(f"{name:9}{plain(fact)}")
    agents = [
        (name, own.turns, _time(own.latency_ms), own.input_tokens, own.output_tokens, _money(own.cost_usd),
         own.tool_calls, own.failed_turns + own.llm_errors + own.tool_errors, own.retries)
        for name, own in run.agents.items()
    ]  # fmt: skip
    print_table("Agents", ("Agent", "Turns", "Own time", "In", "Out", "Cost", "Tools", "Errors", "Retries"), agents)
    handoffs = [
        (f"{each.sender} → {each.receiver}{' (inferred)' if each.inferred else ''}", each.count, each.payload_tokens,
         _time(each.wait_ms), ratio, each.unanswered)
        for each, ratio in zip(run.handoffs, profile.context_ratios, strict=True)
    ]  # fmt: skip
    print_table("Handoffs", ("Handoff", "Count", "Payload", "Wait", "Context ratio", "Unanswered"), handoffs)
    print_table("Tools", ("Tool", "Calls", "Errors"), [(tool, *counts) for tool, counts in profile.tools.items()])
    for group in run.parallel[:10]:
        joined = "" if group.join is None else f", joined by {run.graph[group.join].agent}"
        branches = [(_turns(run, each.turns), _time(each.duration_ms), _time(each.wait_ms)) for each in group.branches]
        print_table(
            f"In parallel: {group.efficiency:.0%} efficient{joined}", ("Branch", "Time", "Wait at join"), branches
        )
    print_table("Shape", ("Measure", "Value"), _shape(profile) if run.agents else [])
    if profile.notes:
        print("\n" + "\n".join(f"* {plain(note)}" for note in profile.notes))


def _shape(profile: RunProfile) -> list[tuple[str, object]]:
    return [
        ("Agents", profile.agents),
        ("Depth, nesting", f"{profile.depth}, {profile.nesting}"),
        ("Re-entries, of which A → B → A", f"{profile.re_entries}, {profile.back_and_forth}"),
        ("Unrequested handoffs", profile.unrequested_handoffs),
        ("Peak concurrency", profile.peak_concurrency),
        ("Parallelism", profile.parallelism),
        ("Turn time, p50 and p95", f"{_time(profile.turn_p50_ms)}, {_time(profile.turn_p95_ms)}"),
        ("Failed turns", _share(profile.error_ratio)),
        ("Output tokens for each input token", profile.output_input_ratio),
        ("Input growth from call to call", profile.input_growth),
        ("One agent's share of tokens", _share(profile.token_concentration)),
        ("One agent's share of cost", _share(profile.cost_concentration)),
        ("Tool calls a turn", profile.tool_calls_per_turn),
        ("Failed tool calls", _share(profile.tool_failure_ratio)),
    ]


def print_table(title: str, columns: Sequence[str], rows: Sequence[Iterable[object]], texts: int = 1) -> None:
    """The first `texts` columns hold text, and the rest figures. With no rows, nothing is printed."""
    if not rows:
        return
    table = Table(box=None, pad_edge=False)
    for index, column in enumerate(columns):
        table.add_column(column, justify="left" if index < texts else "right", overflow="fold", header_style="dim")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 1000
    console.print(Text("\n" + plain(title), "bold"), table)


def _turns(run: RunSummary, turns: list[int]) -> str:
    return _chain([run.graph[index].agent for index in turns])


def _chain(agents: list[str]) -> str:
    return " → ".join(agents[:_SHOWN_TURNS]) + (" → …" if len(agents) > _SHOWN_TURNS else "")


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    return _UNKNOWN if value is None else plain(value)


def _time(ms: float | None) -> str:
    if ms is None:
        return _UNKNOWN
    return f"{ms:.0f}ms" if ms < 1000 else f"{ms / 1000:.1f}s" if ms < 60_000 else format_duration(ms / 1000)


def _money(usd: float | None) -> str:
    return _UNKNOWN if usd is None else f"${usd:,.4f}"


def _share(share: float | None) -> str:
    return _UNKNOWN if share is None else f"{share:.0%}"
