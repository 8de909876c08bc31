"""The whole pipeline on real Kafka, with every detector on.

    python -m benchmarks.pipeline [PART...] [--rate N] [--seconds N] [--rounds N] [--quix PYTHON]

PYTHON is the interpreter of an environment with `quixstreams`, which pins its own Kafka client.
"""

import argparse
import contextlib
import io
import secrets
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import orjson
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks import traffic
from benchmarks.load import PARTITIONS, Pipeline, pipeline, produce
from benchmarks.traffic import Load
from tests.support.kafka import kafka_server
from tests.support.monitoring import Receiver

PARTS = ("steady", "batches", "one-project", "burst", "top", "latency", "memory")
# Runs last up to half a minute, and finished streams are remembered for one. Until then the cost is not yet steady.
WARM_UP_SECONDS = 70
# How long a load takes to make, for each of its events.
_MAKING_SECONDS = 12e-6
# A chat webhook gets a message every two seconds at most, and no probe should wait for that.
_PROBE_SECONDS = 3
_PEER_SECONDS = 20


class Round(NamedTuple):
    # CPU seconds an event.
    floor: float
    backlog_floor: float
    spent: dict[str, float]
    rate: float
    standstill: float
    events_a_run: float

    @property
    def ratio(self) -> float:
        return sum(self.spent.values()) / self.floor


def say(text: str) -> None:
    print(text, file=sys.__stdout__, flush=True)


class Peers:
    """The floor and Quix Streams, on the same events, one a record."""

    def __init__(self, kafka: str, sample: Load) -> None:
        self._kafka, self._sample, self._admin = kafka, sample, AdminClient({"bootstrap.servers": kafka})
        self._backlog = self._new_topic()
        produce(kafka, self._backlog, sample._replace(times=None), is_keyed=True)

    def on_backlog(self, name: str, python: str = sys.executable) -> float:
        """CPU seconds an event, when all are there before it starts."""
        with self._start(name, python, self._backlog, self._sample.events) as peer:
            return float(peer.communicate(timeout=900)[0].split()[-1]) / self._sample.events

    def at_pace(self, name: str, rate: float, python: str = sys.executable) -> float:
        """The same, when they come at that rate while it runs."""
        topic, load = self._new_topic(), traffic.captured(rate, _PEER_SECONDS, time.time())
        # Its meter starts with these, which show that it has joined its group.
        first = Load(load.records[:PARTITIONS], None, PARTITIONS, 0)
        produce(self._kafka, topic, first, is_keyed=True)
        with self._start(name, python, topic, first.events + load.events) as peer:
            assert peer.stdout.readline() == "begun\n"
            produce(self._kafka, topic, load, time.time(), is_keyed=name == "quix")
            return float(peer.communicate(timeout=900)[0].split()[-1]) / load.events

    def _new_topic(self) -> str:
        topic = f"peers-{secrets.token_hex(4)}"
        self._admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()
        return topic

    def _start(self, name: str, python: str, topic: str, count: int) -> subprocess.Popen:
        program = [python, str(Path(__file__).with_name("peers.py")), name]
        command = [*program, self._kafka, topic, str(count), str(PARTITIONS)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def timed_load(rate: float, seconds: float, projects: int = 4) -> tuple[Load, float]:
    """With the time at which it must start, for its events to bear the times at which they are sent."""
    start = time.time() + 2 + rate * seconds * _MAKING_SECONDS
    return traffic.captured(rate, seconds, start, projects), start


def steady(ours: Pipeline, rate: float, seconds: float, projects: int, is_batched: bool) -> tuple[Counter, int, float]:
    """The CPU seconds, the events and the wall seconds between the end of the warm-up and the last run's start."""
    load, start = timed_load(rate, WARM_UP_SECONDS + seconds, projects)
    marks, readings = [start + WARM_UP_SECONDS, start + WARM_UP_SECONDS + seconds], []

    def read_cpu(_: Producer) -> None:
        if len(readings) < 2 and time.time() >= marks[len(readings)]:
            readings.append(ours.cpu())
            assert len(readings) < 2 or ours.delay() < 5, "the pipeline is behind, so this rate is not steady"

    ours.cost(traffic.batched(load) if is_batched else load, start, read_cpu)
    return readings[1] - readings[0], sum(0 <= at - WARM_UP_SECONDS < seconds for at in load.times), seconds


def burst(ours: Pipeline, load: Load) -> tuple[Counter, int, float]:
    spent, wall = ours.cost(load._replace(times=None))
    return spent, load.events, wall


def compare(
    kafka: str, name: str, sample: Load, run: Callable[[Pipeline], tuple], args: argparse.Namespace, pace: float = 0
) -> float:
    """Each round is a new pipeline, with the floor measured on both sides of it. Returns the rate.

    A load with a `pace` has two floors: a bare consumer that is sent it at that pace too, and one that reads a backlog.
    """
    peers, rounds = Peers(kafka, sample), []

    def floors() -> tuple[float, float]:
        backlog = statistics.mean(peers.on_backlog("floor") for _ in range(2))
        return peers.at_pace("floor", pace) if pace else backlog, backlog

    after = floors()
    for _ in range(args.rounds):
        with pipeline(kafka) as ours:
            spent, events, wall = run(ours)
            standstill = ours.longest_standstill()
        each = {process: seconds / events for process, seconds in spent.items()}
        before, after = after, floors()
        floor, backlog_floor = map(statistics.mean, zip(before, after, strict=True))
        rounds.append(Round(floor, backlog_floor, each, events / wall, standstill, sample.events / sample.runs))
    rounds.sort(key=lambda each: each.ratio)
    middle = rounds[len(rounds) // 2]
    rows = {"the floor": middle.floor} | ({"the floor on a backlog": middle.backlog_floor} if pace else {})
    rows["Headwater"] = sum(middle.spent.values())
    rows |= {f"  {process}": seconds for process, seconds in middle.spent.items()}
    if args.quix:
        quix = peers.at_pace("quix", pace, args.quix) if pace else peers.on_backlog("quix", args.quix)
        rows["Quix Streams, one counter"] = quix
    size = sum(map(len, sample.records)) / sample.events
    say(f"{name}: events of {size:.0f} bytes, {middle.rate:,.0f} a second")
    say(f"times the floor in each round: {', '.join(f'{each.ratio:.1f}' for each in rounds)}. The middle one:")
    for row, seconds in rows.items():
        say(f"{row:28}{seconds * 1e6:8.1f} CPU µs an event{seconds / middle.floor:8.1f} times the floor")
    if pace:
        say(f"Headwater costs {rows['Headwater'] / middle.backlog_floor:.1f} times the floor on a backlog")
    say(f"{rows['Headwater'] * middle.events_a_run * 1e3:.2f} CPU ms a run")
    say(
        f"longest standstill of the worker's event loop in any round: {max(each.standstill for each in rounds):.2f} s\n"
    )
    return middle.rate


def latency(kafka: str, rate: float, seconds: float) -> None:
    """Among the load go projects whose key is refused. Under the liveness rule, one such call is enough to page."""
    with Receiver() as chat, pipeline(kafka, "--webhook", chat.url) as ours:
        load, start = timed_load(rate, seconds)
        due, sent, told = list(range(1, int(seconds / _PROBE_SECONDS) - 1)), {}, {}

        def probe_and_listen(producer: Producer) -> None:
            while due and time.time() >= start + due[0] * (_PROBE_SECONDS + 0.01):
                probe = due.pop(0)
                call = {"ts": time.time(), "project": f"probe-{probe}", "agent": "a", "type": "llm_call"}
                call |= {"run_id": "r", "provider": "p", "status": "error", "error_class": "auth"}
                producer.produce(ours.topic, orjson.dumps(call))
                sent[probe] = time.time()
            for probe in sent.keys() - told.keys():
                if any(f"[probe-{probe}]" in body["text"] for body in chat.bodies()):
                    told[probe] = time.time()

        ours.cost(load, start, probe_and_listen)
    delays = sorted(told.get(probe, float("inf")) - at for probe, at in sent.items())
    say(
        f"from the failing call to the webhook, at {rate:,.0f} events a second: "
        f"median {statistics.median(delays):.2f} s, p99 {delays[int(0.99 * len(delays))]:.2f} s, of {len(delays)}\n"
    )


def memory(kafka: str, rate: float, minutes: int) -> None:
    """The load is made as it is sent, since half an hour of it would not fit."""
    with pipeline(kafka) as ours:
        start = time.time() + rate * 60 * _MAKING_SECONDS
        for minute, load in enumerate(traffic.captured_by_minute(rate, minutes, start), 1):
            produce(kafka, ours.topic, load, start)
            say(f"minute {minute}: MB {ours.megabytes()}, {ours.delay():.1f} s behind")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default all")
    parser.add_argument("--rate", type=float, default=8000, help="events a second; for `latency`, half of `top`'s")
    parser.add_argument("--seconds", type=float, default=60, help="how long a steady load is measured")
    parser.add_argument("--runs", type=int, default=20_000, help="in a burst")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--minutes", type=int, default=30, help="for `memory`")
    parser.add_argument("--quix", metavar="PYTHON")
    args = parser.parse_args()
    parts, half = args.parts or PARTS, args.rate
    # The processes' logs are printed when they stop, and are of no interest here.
    with TemporaryDirectory() as directory, kafka_server(directory) as kafka, contextlib.redirect_stdout(io.StringIO()):
        sample = traffic.captured(8000, 50, time.time())
        for name, projects, is_batched in (("steady", 4, False), ("batches", 4, True), ("one-project", 1, False)):
            if name in parts:
                run = partial(steady, rate=args.rate, seconds=args.seconds, projects=projects, is_batched=is_batched)
                compare(kafka, name, sample, run, args, args.rate)
        if "burst" in parts:
            load = traffic.overlapping_burst(args.runs)
            compare(kafka, "burst", load, lambda ours: burst(ours, load), args)
        if "top" in parts:
            seconds = args.runs * sample.events / sample.runs / 8000
            load = traffic.captured(8000, seconds, time.time() - seconds - 30)
            half = compare(kafka, "top", load, lambda ours: burst(ours, load), args) / 2
        if "latency" in parts:
            latency(kafka, half, 2 * args.seconds)
        if "memory" in parts:
            memory(kafka, args.rate, args.minutes)


if __name__ == "__main__":
    main()
