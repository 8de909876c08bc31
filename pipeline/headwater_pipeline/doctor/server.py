"""Checks on `serve` and its store, and the test run's way there."""

import secrets
import time
from collections.abc import Callable, Iterator
from email.utils import parsedate_to_datetime

import msgspec

from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server
from headwater_pipeline.doctor.verdict import Verdict, clock_verdict
from headwater_pipeline.store.store import OLDEST_VERSION
from headwater_schemas.event import DOCTOR_PROJECT


def check_server(server: Server) -> Iterator[Verdict]:
    try:
        response = server.request("GET", "/readyz")
        server.json(response)
    except CommandError as error:
        yield Verdict("serve", "fail", f"It takes no input: {error}.")
        return
    yield Verdict("serve", "ok", f"It is ready at {server.url.rpartition('@')[2]}.")
    ahead = parsedate_to_datetime(date).timestamp() - time.time() if (date := response.headers.get("date")) else 0.0
    yield clock_verdict("serve", ahead)
    try:
        store = server.get("/api/store")
    except CommandError as error:
        mend = "Check HEADWATER_READ_TOKEN here, and the --clickhouse of `serve`."
        yield Verdict("store", "fail", f"It cannot be asked: {error}.", mend)
        return
    for table, cause in store["failing"].items():
        yield Verdict("store", "fail", f"Inserts into {table} fail: {cause}", "The rows wait until that is mended.")
    if tuple(map(int, store["version"].split(".")[:2])) < OLDEST_VERSION:
        oldest = ".".join(map(str, OLDEST_VERSION))
        yield Verdict("store", "warn", f"ClickHouse {store['version']} is not tested.", f"Use {oldest} or later.")
    elif not store["failing"]:
        yield Verdict("store", "ok", f"ClickHouse {store['version']} answers.")
    yield clock_verdict("ClickHouse", ahead + store["clock_ahead_s"])


def send_through_server(server: Server, lines: bytes) -> Iterator[Verdict]:
    try:
        server.json(server.request("POST", "/v1/events", content=lines))
    except CommandError as error:
        yield Verdict("test run", "fail", f"It was not taken: {error}.", "Check HEADWATER_WRITE_TOKEN.")


def follow_test_run(server: Server, send: Callable[[bytes], Iterator[Verdict]], timeout: float) -> Iterator[Verdict]:
    """Its summary shows that intake, the detectors' clocks and the sink all work."""
    run_id, began = f"doctor-{secrets.token_hex(6)}", time.time()
    event = {"ts": began, "project": DOCTOR_PROJECT, "agent": "doctor", "run_id": run_id, "status": "ok"}
    sending = list(
        send(msgspec.json.Encoder().encode_lines([event | {"type": f"run_{end}"} for end in ("start", "end")]))
    )
    yield from sending
    if any(each.status == "fail" for each in sending):
        return
    is_stored = False
    while time.time() - began < timeout:
        time.sleep(0.5)
        is_stored = is_stored or bool(_rows(server, "events", run_id))
        if is_stored and _rows(server, "runs", run_id, "AND outcome != 'open'"):
            yield Verdict("test run", "ok", f"It was stored and judged in {time.time() - began:.0f} s.")
            return
    if is_stored:
        detail = f"It was stored, but not judged in {timeout:g} s: the detectors' clocks stand, or are behind."
        yield Verdict("test run", "fail", detail, "The workers' logs, or that of `serve` without Kafka, say why.")
    else:
        mend = "Give the workers and `serve` the same --kafka and --topic-prefix, and read their logs."
        yield Verdict("test run", "fail", f"It did not reach the store in {timeout:g} s.", mend)


def _rows(server: Server, view: str, run_id: str, more: str = "") -> list[object]:
    query = f"SELECT 1 FROM {view} WHERE project = '{DOCTOR_PROJECT}' AND run_id = '{run_id}' {more}"
    try:
        return list(server.get("/api/sql", {"q": query})["rows"])
    except CommandError:
        return []
