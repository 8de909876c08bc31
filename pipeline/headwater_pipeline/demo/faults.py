"""What goes wrong while the demo runs. Each fault mends itself, so that findings are seen to resolve."""

import math
import random
from collections.abc import Iterator
from typing import Any

from headwater_pipeline.demo.script import HELPER, LARGE, PROJECT, SMALL, Script
from headwater_schemas.event import Event, EventType

_HELP_GAP = 2.5


def hang(run: Script) -> None:
    """The stream stops in the middle of an answer."""
    with run.turn("translator", SMALL, "faithful") as step:
        run.generate(7, lambda _: SMALL.tokens_per_second)
        run.now += 150
        step.update(status="error", error_class="timeout", detail="the stream stopped")
    run.add("run_end", status="error", reason="timed out")


def runaway(run: Script) -> None:
    """The model starts to repeat itself, at several times its usual rate."""
    with run.turn("summarizer", SMALL, "three-lines") as step:
        run.generate(130, lambda elapsed: SMALL.tokens_per_second * (1 if elapsed < 25 else 3 + elapsed / 50))
        step.update(status="error", error_class="max_tokens")
    run.add("run_end", status="error", reason="token limit reached")


def loop(run: Script) -> None:
    """The same call fails again and again."""
    run.add("goal", "fact-checker", goal="Check the figures in yesterday's briefing")
    with run.turn("fact-checker", LARGE, "check-2", tools=["fetch_page"]) as step:
        page = run.digest()
        for attempt in range(1, 25):
            run.think(1800, 60)
            run.call("fetch_page", 1.5, "http_403", args_hash=page, attempt=attempt, detail="403 Forbidden")
        step.update(status="error", error_class="max_iterations")
    run.add("run_end", status="error", reason="gave up")


def help_desk(rng: random.Random, start: float, end: float) -> Iterator[Event]:
    """A second service, whose provider goes down a few seconds in, for two minutes."""
    for beat in range(int((end - start) / _HELP_GAP)):
        run = Script(rng, start + beat * _HELP_GAP, "question", "v3.0", math.inf, "help-desk")
        run.add("run_start", "concierge")
        is_down = 8 < beat * _HELP_GAP < 120
        with run.turn("concierge", HELPER, "friendly-2") as step:
            if is_down:
                for attempt in (1, 2, 3):
                    run.fail("overloaded", "HTTP 503 The model is overloaded", attempt)
                step.update(status="error", error_class="overloaded")
            else:
                run.think(700, 120)
        run.add("run_end", status="error" if is_down else "ok")
        yield from run.events


def chores(start: float, end: float, every: float, faulty: bool = False) -> Iterator[Event]:
    """The agents outside any run. With `faulty`, the indexer falls silent and the mailer's calls fail for a while."""
    for beat in range(int((end - start) / every)):
        elapsed = beat * every
        if not (faulty and 6 < elapsed < 200):
            yield _chore(start + elapsed, "indexer", "run", capability="index")
        send = {"capability": "newsletter", "target": "smtp", "action": "send"}
        if faulty and 4 < elapsed < 170:
            yield _chore(start + elapsed, "mailer", "failed", error_class="timeout", detail="no answer in 30 s", **send)
        else:
            yield _chore(start + elapsed, "mailer", "action", **send)


def _chore(ts: float, agent: str, type: EventType, **fields: Any) -> Event:
    return Event(ts=round(ts, 3), agent=agent, type=type, project=PROJECT, event_id=f"{agent}-{ts:.3f}", **fields)
