"""`headwater compare`."""

import argparse
from typing import Any

from headwater_pipeline.cli.common import add_json, add_server, print_json
from headwater_pipeline.client.server import Server
from headwater_pipeline.terminal import plain
from headwater_schemas.drift import format_size, format_value


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", help="needed when there is more than one")
    parser.add_argument("--base", metavar="VERSION", help="default: the first version")
    parser.add_argument("--target", metavar="VERSION", help="default: the newest version")
    pairing = parser.add_mutually_exclusive_group()
    for name, meaning in (("previous", "the base is the version before the target"), ("each", "each consecutive pair")):
        pairing.add_argument(f"--{name}", dest="pairing", action="store_const", const=name, help=meaning)
    parser.add_argument("--task-type", help="only runs of this task type")
    parser.add_argument("--all", action="store_true", help="also list the metrics that follow from others")
    parser.add_argument("--strict", action="store_true", help="also exit 1 on too few runs, or any worse metric")
    add_server(parser)
    add_json(parser)
    parser.epilog = "Exits 1 on a regression: lower success or score, or more errors."


def run(args: argparse.Namespace) -> int:
    asked = {name: getattr(args, name) for name in ("project", "base", "target", "pairing", "task_type")}
    reply = Server(args).get("/api/compare", asked)
    comparisons = reply["comparisons"]
    if args.json:
        print_json(reply)
    else:
        print(*("\n".join(map(plain, _lines(each, args.all))) for each in comparisons), sep="\n\n")
    return int(any(_fails(each, args.strict) for each in comparisons))


def _fails(comparison: dict[str, Any], strict: bool) -> bool:
    worse = any(each["verdict"] == "worse" for each in comparison["differences"])
    return comparison["verdict"] == "regression" or (strict and (worse or comparison["verdict"] == "too_few_runs"))


def _lines(comparison: dict[str, Any], everything: bool) -> list[str]:
    base_runs, target_runs = comparison["runs"]
    lines = [comparison["headline"], f"  Comparable runs: {base_runs:,} and {target_runs:,}."]
    if unmatched := comparison["unmatched_task_types"]:
        lines.append(f"  Left out, as only one version has them: {', '.join(name or '-' for name in unmatched)}.")
    lines += [
        f"  Changed: {each['component']} {each['what']} {each['before'] or '?'} -> {each['after'] or '?'}"
        for each in comparison["changes"]
    ]
    shown = [
        each
        for each in comparison["differences"]
        if everything or each["role"] != "echo" or (each["kind"] == "route" and each["unit"] in ("ms", "usd"))
    ]
    if shown:
        rows = [("", comparison["base"], comparison["target"], "change", "95% interval", ""), *map(_row, shown)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines


def _row(difference: dict[str, Any]) -> tuple[str, ...]:
    unit, task = difference["unit"], difference["task_type"]
    size, low, high = (format_size(difference[name], unit, difference["relative"]) for name in ("size", "low", "high"))
    name = f"{difference['component']}: {difference['label']}{f' ({task})' if task else ''}"
    before, after = (format_value(difference[side], unit) for side in ("before", "after"))
    return name, before, after, size, f"{low} to {high}", difference["verdict"]
