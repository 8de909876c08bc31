"""`headwater check` on a long log, against one `orjson.loads` pass over it. Run: python -m benchmarks.check"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import orjson

from headwater_schemas.times import iso

START = 1_800_000_000
DAY = 86_400
FLOOR = "import sys, orjson\nfor line in open(sys.argv[1], 'rb'): orjson.loads(line)"
EVERY_RULE = {
    "heartbeat": {"every": "15m"},
    "expect": {"min": 5, "per": "1h"},
    "cap": {"max": 100_000, "per": "day"},
    "streak": {"failures": 3},
    "delivery": {"within": "30m"},
}


def write_log(path: Path, events: int, pairs: list[dict[str, str]], days: int, ids: bool = False) -> None:
    """Runs, actions, failures, and messages that are accepted and then delivered."""
    rng = random.Random(1)
    in_flight: dict[int, str] = {}
    with path.open("wb") as file:
        for number in range(events):
            index = rng.randrange(len(pairs))
            kind = rng.choices(("run", "action", "message", "failed"), (20, 35, 40, 5))[0]
            event = {"ts": iso(START + number * days * DAY / events), **pairs[index], "type": kind}
            if kind != "run":
                event |= {"target": "mail", "action": "send"}
            if kind == "failed":
                event |= {"error_class": "transient", "detail": "connection reset"}
            elif kind == "message" and index in in_flight:
                event |= {"type": "delivered", "id": in_flight.pop(index)}
            elif kind == "message":
                in_flight[index] = f"message-{number}"
                event |= {"type": "accepted", "id": in_flight[index]}
            if ids:
                event["event_id"] = f"{rng.getrandbits(64):016x}"
            file.write(orjson.dumps(event) + b"\n")


def measure(*arguments: object) -> tuple[float, float]:
    """A Python process's CPU seconds, start-up included, and its peak MiB."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"{arguments} could not run")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--checks", type=int, default=100)
    parser.add_argument("--days", type=int, default=1, help="how long the log is")
    parser.add_argument("--ids", action="store_true", help="give each event an id, so that repeats are looked for")
    parser.add_argument("--rounds", type=int, default=3, help="the best of these counts")
    args = parser.parse_args()
    pairs = [{"agent": f"agent-{number // 4}", "capability": f"work-{number % 4}"} for number in range(args.checks)]
    with tempfile.TemporaryDirectory() as folder:
        log, rules = Path(folder, "events.jsonl"), Path(folder, "rules.json")
        write_log(log, args.events, pairs, args.days, args.ids)
        rules.write_bytes(orjson.dumps({"checks": [pair | EVERY_RULE for pair in pairs]}))
        check = (
            "-m",
            "headwater_pipeline",
            "check",
            "--rules",
            rules,
            "--events",
            log,
            "--now",
            START + args.days * DAY,
        )
        rounds = [(measure("-c", FLOOR, log), measure(*check)) for _ in range(args.rounds)]
    floor = min(first for first, _ in rounds)[0]
    seconds, memory = min(second for _, second in rounds)
    print(f"orjson.loads pass  {floor:.2f} s")
    print(f"headwater check    {seconds:.2f} s, {seconds / floor:.1f} times the pass, {memory:.0f} MiB")


if __name__ == "__main__":
    main()
