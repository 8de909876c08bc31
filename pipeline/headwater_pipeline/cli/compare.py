"""`headwater compare`."""

import argparse
import os
import re
from typing import Any

from headwater_pipeline.cli.common import add_server, print_json
from headwater_pipeline.client.server import Server
from headwater_pipeline.terminal import plain
from headwater_schemas.drift import format_size, format_value

_MARKUP = re.compile(r"[\\`*_\[\]<>|~$&!#]")
# What a code host turns into a mention, a reference or a link, even when it is escaped.
_LIVE = re.compile(r"@|#(?=\d)|:(?=//)|www(?=\.)", re.IGNORECASE)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", help="needed when there is more than one")
    parser.add_argument("--base", metavar="VERSION", help="default: the first version")
    parser.add_argument("--target", metavar="VERSION", help="default: the newest version")
    pairing = parser.add_mutually_exclusive_group()
    for name, meaning in (("previous", "the base is the version before the target"), ("each", "each consecutive pair")):
        pairing.add_argument(f"--{name}", dest="pairing", action="store_const", const=name, help=meaning)
    parser.add_argument("--task-type", help="only runs of this task type")
    parser.add_argument("--environment", help="default: the one in which both versions have the most runs")
    parser.add_argument(
        "--all", action="store_true", help="also list the metrics that follow from others and are no worse"
    )
    parser.add_argument("--strict", action="store_true", help="also exit 1 on too few runs, or any worse metric")
    add_server(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")
    parser.epilog = "Exits 1 on a regression: lower success or score, or more errors or flags."


def run(args: argparse.Namespace) -> int:
    asked = {name: getattr(args, name) for name in ("project", "base", "target", "pairing", "task_type", "environment")}
    server = Server(args)
    reply = server.get("/api/compare", asked)
    comparisons, site = reply["comparisons"], (os.environ.get("HEADWATER_PUBLIC_URL") or server.site).rstrip("/")
    if args.json:
        print_json(reply)
    else:
        lines = _markdown if args.markdown else _lines
        print(*("\n".join(map(plain, lines(each, args, site))) for each in comparisons), sep="\n\n")
    return int(any(_fails(each, args.strict) for each in comparisons))


def _fails(comparison: dict[str, Any], strict: bool) -> bool:
    worse = any(each["verdict"] == "worse" for each in comparison["differences"])
    return comparison["verdict"] == "regression" or (strict and (worse or comparison["verdict"] == "too_few_runs"))


def _lines(comparison: dict[str, Any], args: argparse.Namespace, site: str) -> list[str]:
    lines = _notes(comparison)
    if rows := _table(comparison, args.all):
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += [f"{link['text']}: {site}{link['path']}" for link in comparison.get("links", ())]
    return [comparison["headline"], *(f"  {line}" for line in lines)]


def _markdown(comparison: dict[str, Any], args: argparse.Namespace, site: str) -> list[str]:
    result = "failed" if _fails(comparison, args.strict) else "passed"
    if result == "passed" and comparison["verdict"] == "too_few_runs":
        result = "not judged"
    lines = [f"### Release check: {result}", "", _escaped(comparison["headline"]), ""]
    lines += [f"- {_escaped(note)}" for note in _notes(comparison)]
    if rows := _table(comparison, args.all):
        heading, *body = ([_escaped(cell) for cell in row] for row in rows)
        body = [[*row[:-1], f"**{row[-1]}**" if row[-1] == "worse" else row[-1]] for row in body]
        lines += ["", *(f"| {' | '.join(row)} |" for row in (heading, ["---", *["---:"] * 4, "---"], *body))]
    links = [f"[{_escaped(link['text'])}](<{site}{link['path']}>)" for link in comparison.get("links", ())]
    return [*lines, "", " · ".join(links)]


def _escaped(text: str) -> str:
    """Names are the user's text, and stay text."""
    return _MARKUP.sub(r"\\\g<0>", _LIVE.sub("\\g<0>\0", plain(text))).replace("\0", "&#8203;")


def _notes(comparison: dict[str, Any]) -> list[str]:
    base_runs, target_runs = comparison["runs"]
    where = f", in {comparison['environment']}" if comparison.get("environment") else ""
    notes = [f"Comparable runs: {base_runs:,} and {target_runs:,}{where}."]
    if unmatched := comparison["unmatched_task_types"]:
        notes.append(f"Left out, as only one version has them: {', '.join(name or '-' for name in unmatched)}.")
    return notes + [
        f"Changed: {each['component']} {each['what']} {each['before'] or '?'} -> {each['after'] or '?'}"
        for each in comparison["changes"]
    ]


def _table(comparison: dict[str, Any], everything: bool) -> list[tuple[str, ...]]:
    """With its heading. Whatever can fail the gate is always shown."""
    shown = [
        each
        for each in comparison["differences"]
        if everything
        or each["role"] != "echo"
        or each["verdict"] == "worse"
        or (each["kind"] == "route" and each["unit"] in ("ms", "usd"))
    ]
    heading = ("", comparison["base"], comparison["target"], "change", "95% interval", "")
    return [heading, *map(_row, shown)] if shown else []


def _row(difference: dict[str, Any]) -> tuple[str, ...]:
    unit, task = difference["unit"], difference["task_type"]
    size, low, high = (format_size(difference[name], unit, difference["relative"]) for name in ("size", "low", "high"))
    name = f"{difference['component']}: {difference['label']}{f' ({task})' if task else ''}"
    before, after = (format_value(difference[side], unit) for side in ("before", "after"))
    return name, before, after, size, f"{low} to {high}", difference["verdict"]
