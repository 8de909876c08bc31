"""What the Kafka benchmarks send. A load is its records, with the seconds from its start at which each goes."""

import bisect
import heapq
import itertools
import random
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import orjson

from benchmarks.captured import captured_runs
from benchmarks.fleet import TENANTS
from benchmarks.simulator import simulate
from headwater_schemas.times import iso

# The SDK's sender gathers a process's events for this long.
SDK_BATCH_SECONDS = 0.1


class Load(NamedTuple):
    records: list[bytes]
    # None for a burst, which is sent as fast as one producer can.
    times: list[float] | None
    events: int
    runs: int


def record_of(event: dict) -> bytes:
    """Copied, because each result of orjson takes at least 4 KiB, and a load holds millions."""
    return bytes(memoryview(orjson.dumps(event)))


def captured(rate: float, seconds: float, start: float, projects: int = 4, seed: int = 0) -> Load:
    """The captured runs, begun at random for that long, so that this many events a second follow. One a record."""
    rng, runs, prefix = random.Random(seed), captured_runs(), secrets.token_hex(4)
    runs_a_second = rate * len(runs) / sum(map(len, runs))
    timed, at, number = [], 0.0, 0
    while (at := at + rng.expovariate(runs_a_second)) < seconds:
        number += 1
        tenant = rng.choices(list(TENANTS), list(TENANTS.values()))[0]
        run = {"project": f"project-{number % projects}", "run_id": f"{prefix}{number:024x}", "version": "1.0"}
        user = f"{tenant}-{rng.randrange(2000)}"
        labels = {"service": "support", "tenant": tenant, "user_id": user, "session_id": f"{user}-{number // 9999}"}
        for place, event in enumerate(rng.choice(runs)):
            own = {"ts": round(start + at + event["ts"], 6), "event_id": f"{prefix}{number:012x}{place:04x}"}
            is_labelled = event["type"] in ("run_start", "step", "llm_call", "tool_call", "run_end")
            timed.append((at + event["ts"], record_of(event | run | own | (labels if is_labelled else {}))))
    timed.sort(key=lambda each: each[0])
    return Load([record for _, record in timed], [at for at, _ in timed], len(timed), number)


def captured_by_minute(rate: float, minutes: int, start: float) -> Iterator[Load]:
    """The same in pieces, each made while the one before is being sent."""
    with ProcessPoolExecutor(1) as maker:
        making, left = maker.submit(captured, rate, 60, start), []
        for minute in range(minutes):
            load = making.result()
            if minute + 1 < minutes:
                making = maker.submit(captured, rate, 60, start + 60 * (minute + 1), seed=minute + 1)
            own = [(60 * minute + at, record) for at, record in zip(load.times, load.records, strict=True)]
            timed = list(heapq.merge(left, own, key=lambda each: each[0]))
            count = bisect.bisect(timed, 60 * (minute + 1), key=lambda each: each[0])
            left = timed[count:]
            yield Load([record for _, record in timed[:count]], [at for at, _ in timed[:count]], count, load.runs)


def batched(load: Load, processes: int = 8) -> Load:
    """As that many processes' SDKs would send it: JSON Lines, a record for each turn of the sender."""
    assert load.times is not None
    records, times = [], []
    for turn, timed in itertools.groupby(
        zip(load.times, load.records, strict=True), lambda each: each[0] // SDK_BATCH_SECONDS
    ):
        by_process: dict[int, list[bytes]] = {}
        for _, record in timed:
            by_process.setdefault(int(orjson.loads(record)["run_id"][8:], 16) % processes, []).append(record)
        records += (b"\n".join(lines) for lines in by_process.values())
        times += [(turn + 1) * SDK_BATCH_SECONDS] * len(by_process)
    return Load(records, times, load.events, load.runs)


def overlapping_burst(runs: int, projects: int = 10) -> Load:
    """The drift benchmark's healthy traffic at fifty runs a second in each project, ending now."""
    events = [
        event
        for number in range(projects)
        for event in simulate("steady", number, runs // projects, project=f"project-{number}", pace=0.02).events
    ]
    events.sort(key=lambda event: event["ts"])
    shift, prefix = time.time() - events[-1]["ts"], secrets.token_hex(6)
    records = [
        record_of(event | {"ts": iso(event["ts"] + shift), "event_id": f"{prefix}-{index}"})
        for index, event in enumerate(events)
    ]
    return Load(records, None, len(records), runs // projects * projects)
