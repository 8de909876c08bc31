"""`headwater drift`."""

import argparse
import textwrap
from typing import Any
from urllib.parse import quote

from headwater_pipeline.cli.common import add_json, add_server, print_json
from headwater_pipeline.client.server import Server
from headwater_pipeline.terminal import plain
from headwater_schemas.drift import format_size, format_value
from headwater_schemas.finding import SEVERITY_RANK

_SIGNALS_ON_A_CARD = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", help="only this project")
    parser.add_argument("--range", help="also those resolved within this time, such as 24h, 7d or all")
    parser.add_argument("--min-severity", choices=list(SEVERITY_RANK), default="info")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--next", metavar="ID", help="one finding in full, with what to check next")
    action.add_argument("--accept", metavar="ID", help="make a finding's new level the baseline, and resolve it")
    parser.add_argument("--reason", help="why it is accepted")
    add_server(parser)
    add_json(parser)
    parser.epilog = "ID is a finding's id or key. Exits 1 if a listed alert is open."


def run(args: argparse.Namespace) -> int:
    server, scope = Server(args), {"project": args.project}
    if args.accept:
        reply = server.post(f"/api/drift/{quote(args.accept, safe='')}/accept", params=scope | {"reason": args.reason})
        findings, lines = (
            [],
            [f"Accepted. {reply['accepted']} resolves within seconds, and its new level is the baseline."],
        )
    elif args.next:
        reply = server.get(f"/api/drift/{quote(args.next, safe='')}", scope)
        findings, lines = [reply], _card(reply, in_full=True)
    else:
        reply = server.get("/api/drift", scope | {"range": args.range, "min_severity": args.min_severity})
        findings = reply["findings"]
        lines = [line for finding in findings for line in (*_card(finding, in_full=False), "")]
        lines.append(_footer(reply, args.min_severity))
    if args.json:
        print_json(reply)
    else:
        print(*map(plain, lines), sep="\n")
    return int(any(finding["severity"] == "alert" and not finding["resolved_at"] for finding in findings))


def _footer(reply: dict[str, Any], min_severity: str) -> str:
    if reply["findings"]:
        return "`headwater drift --next ID` says what to check; `--accept ID` accepts a new level."
    if not reply["series"]:
        return "No baseline yet, so nothing can be said: a series needs 20 runs."
    scope = "" if min_severity == "info" else f" at {min_severity} or above"
    return f"Nothing is drifting{scope} in {reply['series']:,} series."


def _card(finding: dict[str, Any], in_full: bool) -> list[str]:
    data = finding["data"]
    root = data["root"] if data["clear_cause"] else f"{data['root']} (no clear cause)"
    state = f"resolved {finding['resolved_at']}" if finding["resolved_at"] else "open"
    lines = [
        f"{finding['severity'].upper()}  {root}  [{data['level']}, {data['confidence']} confidence]",
        *textwrap.wrap(finding["detail"], 110, initial_indent="  ", subsequent_indent="  "),
    ]
    trigger = data["trigger"]
    facts = {
        "id": f"{finding['id']}  ({finding['project']}, {state})",
        "harms": ", ".join(data.get("harm", ())),
        "onset": data["onset"],
        "path": " > ".join(data["path"]) if len(data["path"]) > 1 else None,
        "trigger": trigger and _change(trigger),
        "resolution": data.get("resolution"),
    }
    if in_full:
        facts["also changed"] = "; ".join(map(_change, data["related_changes"]))
        facts["example runs"] = ", ".join(data["example_runs"])
        facts["runs before"] = ", ".join(data["baseline_runs"])
    lines += [f"  {name:<13}{value}" for name, value in facts.items() if value]
    signals = data["signals"] if in_full else data["signals"][:_SIGNALS_ON_A_CARD]
    tasks = len({signal["task_type"] for signal in signals}) > 1
    names = [f"{each['component']}: {each['label']}" + f" ({each['task_type'] or '-'})" * tasks for each in signals]
    for name, signal in zip(names, signals, strict=True):
        before, after = (format_value(signal[side], signal["unit"]) for side in ("before", "after"))
        size = format_size(signal["size"], signal["unit"], relative=signal["relative"])
        lines.append(
            f"    {name:<{max(map(len, names))}}  {before:>9} -> {after:<9} {size:>10}  z {signal['evidence']}"
        )
    if in_full:
        lines += ["  Next:", *(f"    {number}. {check}" for number, check in enumerate(data["next_checks"], 1))]
    return lines


def _change(change: dict[str, Any]) -> str:
    values = f" {change['before'] or '?'} -> {change['after']}" if change["after"] else ""
    what = " ".join(filter(None, (change["component"], change["what"])))
    return f"{what}{values}{' (canary)' * change['canary']} at {change['ts']}"
