"""The whole pipeline on real Kafka, with every detector on.

    python -m benchmarks.pipeline [cost] [latency] [scale] [--runs N] [--rounds N] [--quix PYTHON]

PYTHON is the interpreter of an environment with `quixstreams`, which pins its own Kafka client.
"""

import argparse
import contextlib
import functools
import io
import secrets
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import orjson
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.load import PARTITIONS, Pipeline, pipeline, producer_for, record_of, run_shaped
from tests.support.kafka import kafka_server

PARTS = ("cost", "latency", "scale")
LATENCY_SECONDS = 30
SCALE_EVENTS = 400_000


class Round(NamedTuple):
    # CPU seconds an event.
    floor: float
    spent: dict[str, float]
    rate: float

    @property
    def ratio(self) -> float:
        return sum(self.spent.values()) / self.floor


def say(text: str) -> None:
    print(text, file=sys.__stdout__, flush=True)


def peer_cost(python: str, name: str, kafka: str, topic: str, count: int) -> float:
    command = [python, str(Path(__file__).with_name("peers.py")), name, kafka, topic, str(count), str(PARTITIONS)]
    return float(subprocess.run(command, capture_output=True, check=True, timeout=900).stdout.split()[-1]) / count


def cost(kafka: str, records: list[bytes], quix: str | None, repeats: int = 1) -> float:
    """Returns the pipeline's top rate."""
    topic, admin = f"peers-{secrets.token_hex(4)}", AdminClient({"bootstrap.servers": kafka})
    admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()
    producer = producer_for(kafka)
    for index, record in enumerate(records):
        # Quix keeps state only for records with a key.
        producer.produce(topic, record, key=str(index // 1000 % 16))
    producer.flush()
    rounds = sorted((_round(kafka, topic, records) for _ in range(repeats)), key=lambda each: each.ratio)
    middle = rounds[len(rounds) // 2]
    rows = {"the floor": middle.floor, "Headwater": sum(middle.spent.values())}
    rows |= {f"  {name}": seconds for name, seconds in middle.spent.items()}
    rows["Faust, one table write"] = peer_cost(sys.executable, "faust", kafka, topic, min(len(records), 30_000))
    if quix:
        rows["Quix Streams, one counter"] = peer_cost(quix, "quix", kafka, topic, len(records))
    size, rate = sum(map(len, records)) / len(records), statistics.median(each.rate for each in rounds)
    say(f"{len(records):,} events of {size:.0f} bytes, {rate:,.0f} a second")
    say(f"times the floor in each round: {', '.join(f'{each.ratio:.1f}' for each in rounds)}. The middle one:")
    for name, seconds in rows.items():
        say(f"{name:28}{seconds * 1e6:8.1f} CPU µs an event{seconds / middle.floor:8.1f} times the floor")
    return rate


def _round(kafka: str, topic: str, records: list[bytes]) -> Round:
    """A new pipeline, with the floor measured on both sides of it."""
    floors = [peer_cost(sys.executable, "floor", kafka, topic, len(records)) for _ in range(2)]
    with pipeline(kafka) as ours:
        ours.drain()
        spent, wall = ours.cost(records)
    floor = statistics.median([*floors, peer_cost(sys.executable, "floor", kafka, topic, len(records))])
    return Round(floor, {name: seconds / len(records) for name, seconds in spent.items()}, len(records) / wall)


def latency(kafka: str, records: list[bytes], rate: float) -> None:
    """Among the load go ten failures a second that alert with no wait for lateness, each of its own target."""
    with pipeline(kafka) as ours:
        ours.drain()
        sent: dict[str, float] = {}
        seen: dict[str, float] = {}
        watcher = threading.Thread(target=_watch_findings, args=(ours, seen, time.time() + LATENCY_SECONDS + 15))
        watcher.start()
        producer, share = producer_for(kafka), int(rate / 10)
        began, before = time.time(), ours.cpu()
        for turn in range(min(10 * LATENCY_SECONDS, len(records) // share)):
            time.sleep(max(0, began + turn / 10 - time.time()))
            for record in records[turn * share : (turn + 1) * share]:
                producer.produce(ours.topic, record)
            sent[str(turn)] = time.time()
            failure = {"ts": time.time(), "agent": f"probe-{turn}", "capability": "c", "type": "failed"}
            producer.produce(ours.topic, orjson.dumps(failure | {"error_class": "auth", "target": str(turn)}))
            producer.poll(0)
        producer.flush()
        spent = {name: (seconds - before[name]) / (len(sent) * share) for name, seconds in ours.cpu().items()}
        watcher.join()
    delays = sorted(seen.get(target, float("inf")) - at for target, at in sent.items())
    say(
        f"event to open finding at {rate:,.0f} a second: "
        f"median {statistics.median(delays):.2f} s, p99 {delays[int(0.99 * len(delays))]:.2f} s, of {len(delays)}"
    )
    say(f"CPU µs an event at that rate: {', '.join(f'{name} {seconds * 1e6:.1f}' for name, seconds in spent.items())}")


def _watch_findings(ours: Pipeline, seen: dict[str, float], until: float) -> None:
    """Reads the topic that the notifier reads."""
    consumer = Consumer({"bootstrap.servers": ours.cluster.kafka, "group.id": "watcher", "fetch.wait.max.ms": 20})
    consumer.assign([TopicPartition(f"{ours.cluster.prefix}.findings", each, 0) for each in range(PARTITIONS)])
    while time.time() < until:
        for message in consumer.consume(500, 0.02):
            if (finding := orjson.loads(message.value()))["code"] == "auth_failure":
                seen.setdefault(finding["data"]["target"], time.time())
    consumer.close()


def scale(kafka: str) -> None:
    for what, sizes in {
        "agents": [(1000, 10_000), (10_000, 10_000)],
        "open runs": [(1000, 10_000), (1000, 100_000)],
    }.items():
        small, large = (_cost_with(kafka, agents, runs) for agents, runs in sizes)
        say(f"ten times the {what}: {small * 1e6:.1f} to {large * 1e6:.1f} CPU µs an event, {large / small:.2f} times")


@functools.cache
def _cost_with(kafka: str, agents: int, runs: int) -> float:
    def calls(count: int) -> Iterator[bytes]:
        now = time.time()
        for index in range(count):
            run = index % runs
            event = {"ts": now + index / 1e6, "agent": f"agent-{run % agents}", "run_id": f"run-{run}", "status": "ok"}
            call = {"type": "llm_call", "model": "m", "input_tokens": 900, "output_tokens": 200, "cost_usd": 0.01}
            kind = call if index // runs % 2 else {"type": "tool_call", "tool": "search"}
            yield record_of(event | kind | {"duration_ms": 800})

    with pipeline(kafka) as ours:
        ours.cost(list(calls(runs)))
        return sum(ours.cost(list(calls(SCALE_EVENTS)))[0].values()) / SCALE_EVENTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default all")
    parser.add_argument("--runs", type=int, default=40_000)
    parser.add_argument("--rounds", type=int, default=5, help="how often `cost` is measured")
    parser.add_argument("--quix", metavar="PYTHON")
    parser.add_argument("--rate", type=float, help="events a second for `latency`; default half of what `cost` finds")
    args = parser.parse_args()
    parts = args.parts or PARTS
    # The processes' logs are printed when they stop, and are of no interest here.
    with TemporaryDirectory() as directory, kafka_server(directory) as kafka, contextlib.redirect_stdout(io.StringIO()):
        records = run_shaped(args.runs) if {"cost", "latency"} & set(parts) else []
        needs_cost = "cost" in parts or ("latency" in parts and not args.rate)
        top_rate = cost(kafka, records, args.quix, args.rounds) if needs_cost else 0
        if "latency" in parts:
            latency(kafka, records, args.rate or top_rate / 2)
        if "scale" in parts:
            scale(kafka)


if __name__ == "__main__":
    main()
