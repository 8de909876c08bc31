"""What the flag rules cost their caller: python -m benchmarks.flags

Exits 1 if a 2 KB answer, with the user's message before it, takes 100 µs or more.
"""

import json
import random
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial

from headwater.flags import answer_flags, result_flags, user_flags

SIZE, LIMIT_US = 2048, 100
WORDS = "I think the order is in transit and it will arrive within five working days if nothing is delayed".split()  # noqa: SIM905
ASKED = ["Hello, where is my order? It was due on Monday.", "Thanks. Could you also check the invoice that I got?"]


def prose(words: list[str]) -> str:
    rng = random.Random(1)
    return " ".join(" ".join(rng.choices(words, k=12)) + "." for _ in range(SIZE // 12))[:SIZE]


def model_call(text: str, wants_json: bool = False) -> None:
    user_flags(ASKED)
    answer_flags(text, "stop", wants_json=wants_json)


def microseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, timer=time.thread_time, number=200, repeat=15)) / 200 * 1e6


def main() -> int:
    rows = json.dumps([{"id": number, "state": "in transit"} for number in range(SIZE // 34)])
    cases = {
        "prose": partial(model_call, prose(WORDS)),
        "prose, not ASCII": partial(model_call, prose([*WORDS, "déjà", "注文"])),
        "a refusal": partial(model_call, "I'm sorry, but I can't provide that. " + prose(WORDS)),
        "a loop": partial(model_call, "It is on its way. " * (SIZE // 18)),
        "JSON that was asked for": partial(model_call, rows, True),
        "a tool's JSON result": partial(result_flags, rows),
    }
    costs = {name: microseconds(call) for name, call in cases.items()}
    for name, cost in costs.items():
        print(f"{name:26}{cost:6.1f} µs")
    return int(max(costs.values()) >= LIMIT_US)


if __name__ == "__main__":
    sys.exit(main())
