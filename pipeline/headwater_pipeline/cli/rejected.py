"""`headwater rejected`."""

import argparse
from collections.abc import Iterator
from itertools import count
from typing import Any

from headwater_pipeline.cli.common import add_json, add_server, print_json
from headwater_pipeline.cli.targets import HttpTarget
from headwater_pipeline.client.server import Server
from headwater_pipeline.terminal import plain
from headwater_schemas.decoding import decode_event
from headwater_schemas.limits import MAX_REJECTED_BYTES
from headwater_schemas.plurals import counted

_PAGE = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", help="only this project")
    parser.add_argument("--limit", type=int, default=20, help="list this many, newest first (default 20)")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--raw", action="store_true", help="print all the input as it came, to mend and `send`")
    action.add_argument("--resend", action="store_true", help="send what is valid now, and drop it from the list")
    add_server(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    server = Server(args)
    if args.raw:
        for row in _everything(server, args.project):
            print(_one_line(row["input"]))
    elif args.resend:
        _resend(server, args)
    else:
        _list(server.get("/api/rejected", {"project": args.project, "limit": args.limit}), args.json)
    return 0


def _list(reply: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(reply)
        return
    for row in reply["rejected"]:
        print(plain(f"{row['arrived']}  {row['source']} line {row['line']}: {row['reason']}"))
        print(f"    {plain(row['input'][:200])}")
    if not reply["rejected"]:
        print("Nothing has been rejected.")


def _resend(server: Server, args: argparse.Namespace) -> None:
    valid, still_bad = {}, 0
    for row in _everything(server, args.project):
        try:
            valid[row["id"]] = event = decode_event(row["input"].encode())
        except ValueError:
            still_bad += 1
            continue
        # So that a second try, after an interruption, counts nothing twice.
        event.event_id = event.event_id or f"resent-{row['id']}"
    ids = list(valid)
    for start in range(0, len(ids), _PAGE):
        batch = ids[start : start + _PAGE]
        HttpTarget(server).events([valid[each] for each in batch], [])
        server.delete("/api/rejected", {"id": batch})
    if args.json:
        print_json({"sent": len(valid), "still_invalid": still_bad})
    else:
        print(f"Sent {counted(len(valid), 'event')}; {still_bad:,} still invalid (mend those with --raw and `send`).")


def _everything(server: Server, project: str | None) -> Iterator[dict[str, Any]]:
    for offset in count(0, _PAGE):
        page = {"project": project, "limit": _PAGE, "offset": offset, "length": MAX_REJECTED_BYTES}
        rows = server.get("/api/rejected", page)["rejected"]
        yield from rows
        if len(rows) < _PAGE:
            return


def _one_line(text: str) -> str:
    """Control characters cannot stand in valid JSON but as spacing, so nothing is lost by this."""
    return "".join(" " if each in "\t\r\n" else f"\\u{ord(each):04x}" if each < " " else each for each in text)
