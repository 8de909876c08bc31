"""`headwater export`: stored runs as OTLP, to standard output or to another tool's receiver."""

import argparse
import os
import sys
from collections.abc import Iterator
from urllib.parse import unquote

import httpx

from headwater_pipeline.cli.common import add_server
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server
from headwater_pipeline.ingest.otlp.export import to_protobuf
from headwater_pipeline.terminal import plain
from headwater_schemas.plurals import counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_id", nargs="?", help="one run; otherwise every run in the range")
    parser.add_argument("--project", help="one project; otherwise all")
    parser.add_argument("--range", default="all", help="runs with an event in the last 24h, 7d and so on [all]")
    parser.add_argument(
        "--to",
        metavar="URL",
        help="post to this OTLP/HTTP address, such as http://localhost:4318/v1/traces, in place of printing; "
        "headers come from OTEL_EXPORTER_OTLP_HEADERS",
    )
    add_server(parser)


def run(args: argparse.Namespace) -> int:
    requests = _fetch(Server(args), {"run_id": args.run_id, "project": args.project, "range": args.range})
    if args.to:
        print(f"Sent {counted(_post(requests, args.to), 'request')}.", file=sys.stderr)
    else:
        sys.stdout.buffer.writelines(requests)
    return 0


def _fetch(server: Server, params: dict[str, str | None]) -> Iterator[bytes]:
    response = server.request("GET", "/api/export", params)
    while True:
        if response.is_error:
            is_ours = response.headers.get("content-type") == "application/json"
            raise CommandError(
                response.json().get("error") if is_ours else f"the server answered {response.status_code}"
            )
        yield from response.content.splitlines(keepends=True)
        if "next" not in response.links:
            return
        response = server.request("GET", response.links["next"]["url"])


def _post(requests: Iterator[bytes], url: str) -> int:
    pairs = (pair.partition("=") for pair in os.environ.get("OTEL_EXPORTER_OTLP_HEADERS", "").split(","))
    headers = {name.strip(): unquote(value.strip()) for name, _, value in pairs if name.strip()}
    place, sent = plain(url.rpartition("@")[2].partition("?")[0]), 0
    with httpx.Client(headers=headers | {"Content-Type": "application/x-protobuf"}, timeout=60) as client:
        for request in requests:
            try:
                response = client.post(url, content=to_protobuf(request))
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise CommandError(f"no answer from {place} after {sent} requests ({type(error).__name__})") from None
            if not response.is_success:
                raise CommandError(f"{place} answered {response.status_code} after {sent} requests")
            sent += 1
    return sent
