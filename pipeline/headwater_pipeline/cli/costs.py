"""`headwater costs`."""

import argparse
from typing import Any

from headwater_pipeline.cli.common import add_json, add_server, print_json
from headwater_pipeline.cli.report import print_table
from headwater_pipeline.client.server import Server
from headwater_schemas.event import LABELS
from headwater_schemas.plurals import counted

_DIMENSIONS = ("model", "provider", "agent", *LABELS, "project")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", default="model", help=f"{', '.join(_DIMENSIONS)} (default: model)")
    parser.add_argument("--range", default="7d", help="such as 24h, 30d or all (default: 7d)")
    parser.add_argument("--limit", type=int, default=50, help="list this many, and sum the rest (default: 50)")
    for name in _DIMENSIONS:
        parser.add_argument(f"--{name.replace('_', '-')}", help="only the calls with this value")
    add_server(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    reply = Server(args).get(
        "/api/costs", {name: getattr(args, name) for name in ("by", "range", "limit", *_DIMENSIONS)}
    )
    if args.json:
        print_json(reply)
    elif not reply["total"]["llm_calls"] and not reply["rows"]:
        print(f"No model call is stored in the range {args.range}.")
    else:
        named = [(row["name"] or "(none)", row) for row in reply["rows"]]
        named += [("(the rest)", reply["rest"])] * bool(reply["rest"]) + [("Total", reply["total"])]
        columns = (reply["by"], "Cost", "Period before", "Change", "Calls", "Unpriced")
        print_table(f"Cost in the range {args.range}", columns, [(name, *_figures(row)) for name, row in named])
        if unpriced := _unpriced(reply["total"]):
            print(
                f"\n{counted(unpriced, 'call')} had no price, so the true cost is higher. Give `prices` in the rules."
            )
    return 0


def _figures(row: dict[str, Any]) -> tuple[object, ...]:
    cost, before = row["cost_usd"], row["previous_cost_usd"]
    against = (f"${before:,.4f}", f"{cost / before - 1:+.0%}") if before else (None, None)
    return (
        f"${cost:,.4f}" + "+" * bool(_unpriced(row)),
        *against,
        row["llm_calls"],
        _unpriced(row),
    )


def _unpriced(row: dict[str, Any]) -> int:
    return int(row["unpriced_llm_calls"] - row["refused_llm_calls"])
