"""How long after its deadline a stall can be read, and whether a burst of events gives a file's verdicts.

python -m benchmarks.live_delay [--kafka]
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import msgspec

from benchmarks.live_streams import FAULTY, HEALTHY, Script, detect, episodes, in_order
from headwater_schemas.event import Event
from headwater_schemas.times import parse_time
from tests.support.kafka import kafka_server
from tests.support.processes import HEADWATER, free_port, running, serving, wait_for

HUNG_STREAMS = 12
TARGET_SECONDS = 2.0


def send(client: httpx.Client, events: list[Event]) -> None:
    lines = b"\n".join(msgspec.json.encode(msgspec.structs.replace(event, arrived=0.0)) for event in events)
    client.post("/v1/events", content=lines).raise_for_status()


def burst_agrees(client: httpx.Client) -> bool:
    """A stall counts from arrival, so a burst of finished streams has a file's spikes and thrash, and no stall."""
    events = []
    for kind, happen in (HEALTHY | {kind: fault[2] for kind, fault in FAULTY.items()}).items():
        script = Script(kind, noise=0.1, now=time.time() - 7200).routine(4).begin().write(12)
        happen(script)
        events += script.end().events
    expected = {(each.key, each.severity) for each in episodes(detect(events)) if each.code != "stall"}

    def verdicts() -> set[tuple[str, str]]:
        asked = {"state": "all", "code": ["stall", "spike", "thrash"]}
        return {
            (each["key"], each["severity"]) for each in client.get("/api/findings", params=asked).json()["findings"]
        }

    send(client, in_order(events))
    wait_for(verdicts, timeout=180)
    time.sleep(15)
    found = verdicts()
    print(f"burst: {len(found & expected)} of a file's {len(expected)} verdicts, and {len(found - expected)} others")
    return found == expected


def stall_delays(client: httpx.Client) -> list[float]:
    for n in range(HUNG_STREAMS):
        send(client, Script(f"hung-{n}", run_id=f"hung-{n}", now=time.time() - 2).say("start").write(2).events)
        time.sleep(0.37)
    delays: dict[str, float] = {}

    def all_seen() -> bool:
        for each in client.get("/api/findings", params={"code": "stall"}).json()["findings"]:
            delays.setdefault(each["id"], time.time() - parse_time(each["opened_at"]))
        return len(delays) >= HUNG_STREAMS

    wait_for(all_seen)
    return sorted(delays.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka", action="store_true", help="through a real broker and a worker")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        flags = []
        if parser.parse_args().kafka:
            flags = ["--kafka", stack.enter_context(kafka_server(home / "kafka"))]
            stack.enter_context(running([*HEADWATER, "worker", *flags, "--metrics-port", free_port()]))
        client = stack.enter_context(serving(home / "serve", *flags))
        agrees, delays = burst_agrees(client), stall_delays(client)
        print(f"stall readable after its deadline: median {delays[len(delays) // 2]:.2f} s, worst {delays[-1]:.2f} s")
    return 0 if agrees and delays[-1] <= TARGET_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
