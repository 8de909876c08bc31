"""`headwater rejected`."""

import argparse
import os
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path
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
    action.add_argument("--raw", action="store_true", help="print all the input as it came, and leave it listed")
    action.add_argument(
        "--take", type=Path, metavar="FILE", help="move all the input to a new file, to mend and `send`"
    )
    action.add_argument("--resend", action="store_true", help="send what is valid now, and drop it from the list")
    add_server(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    server = Server(args)
    if args.raw:
        for row in _everything(server, args.project):
            print(_one_line(row["input"]))
        print("These stay listed. To mend and send them only once, use --take FILE.", file=sys.stderr)
    elif args.take:
        _take(server, args)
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
        mark = f"… (cut; {counted(row['size'], 'byte')} in all)" if row["is_cut"] or row["input"][200:] else ""
        print(f"    {plain(row['input'][:200])}{mark}")
    if not reply["rejected"]:
        print("Nothing has been rejected.")


def _take(server: Server, args: argparse.Namespace) -> None:
    """What is taken leaves the list, so it cannot be mended and sent twice. What is still bad comes back when sent."""
    rows = list(_everything(server, args.project))[::-1]
    if rows:
        # Never over an earlier file, which may be the only copy of what was taken then.
        with args.take.open("x", encoding="utf-8") as file:
            file.writelines(f"{_one_line(row['input'])}\n" for row in rows)
            file.flush()
            os.fsync(file.fileno())
    for start in range(0, len(rows), _PAGE):
        server.delete("/api/rejected", {"id": [row["id"] for row in rows[start : start + _PAGE]]})
    cut = [number for number, row in enumerate(rows, 1) if row["is_cut"]]
    if args.json:
        print_json({"taken": len(rows), "cut_lines": cut})
    elif rows:
        print(plain(f"Moved {counted(len(rows), 'line')} to {args.take}. Mend the file, and `headwater send` it."))
        if cut:
            print(f"Only the start of these lines had been kept: {', '.join(map(str, cut))}.")
    else:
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
        HttpTarget(server).events([valid[each] for each in batch])
        server.delete("/api/rejected", {"id": batch})
    if args.json:
        print_json({"sent": len(valid), "still_invalid": still_bad})
    else:
        print(f"Sent {counted(len(valid), 'event')}; {still_bad:,} still invalid (mend those with --take and `send`).")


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
