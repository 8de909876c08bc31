"""Two services and a scheduled job that replay the captured runs at any rate, and the troubles that strike them."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec

from benchmarks.captured import STREAM_TYPES, captured_runs
from headwater_schemas.event import Event

# A Tuesday, at 08:00 UTC.
START = 1_802_160_000.0
TENANTS = {"acme": 40, "birch": 25, "cobalt": 15, "dune": 12, "elm": 8}
_CLAUDE = {"gpt-4.1": "claude-sonnet-4-5", "gpt-4.1-mini": "claude-haiku-4-5"}
# Changes one call in place, which has its run's labels.
Strike = Callable[[dict, random.Random], None]


def fails(call: dict, error_class: str, detail: str) -> None:
    for name in ("input_tokens", "output_tokens", "cached_tokens", "result_bytes", "result_hash", "reason"):
        call.pop(name, None)
    call.update(status="error", error_class=error_class, detail=detail, duration_ms=90)


def when(change: Callable[[dict], object], share: float = 1.0, **fields: str) -> Strike:
    """Strikes that share of the calls that have these values."""

    def strike(call: dict, rng: random.Random) -> None:
        if all(call.get(name) == value for name, value in fields.items()) and rng.random() < share:
            change(call)

    return strike


def _scaled(name: str, factor: float) -> Callable[[dict], object]:
    return lambda call: name in call and call.update({name: type(call[name])(call[name] * factor)})


@dataclass(frozen=True)
class Trouble:
    """With no `causes`, it is an ordinary day that must page no one."""

    causes: tuple[str, ...] = ()
    severity: str = "warn"
    words: str = ""
    strike: Strike = lambda call, rng: None
    # Of the helpdesk's runs while it lasts, and afterwards.
    version: str = "1.0"
    version_after: str = "1.0"
    liked: float = 0.9
    # Multiplies a service's rate, given its name and the share of the trouble's time that has passed.
    load: Callable[[str, float], float] = lambda service, passed: 1.0
    # Takes every run beyond the usual rate.
    greedy_tenant: str | None = None
    seconds: float | None = None


_OVERLOADED = when(lambda call: fails(call, "overloaded", "HTTP 529 overloaded_error"), provider="openai")
_RELEASE = ("agent:responder", "version:1.1")
TROUBLES = {
    "provider down": Trouble(("provider:openai",), "alert", "529 overloaded_error", _OVERLOADED),
    "one model rate limited": Trouble(
        ("model:gpt-4.1", "provider:openai"),
        "alert",
        "429",
        when(lambda call: fails(call, "rate_limit", "HTTP 429"), 0.2, model="gpt-4.1"),
    ),
    "provider slow": Trouble(("provider:openai",), "warn", "slow", when(_scaled("duration_ms", 3), provider="openai")),
    "one agent slow": Trouble(
        ("agent:responder",), "warn", "slow", when(_scaled("duration_ms", 3), agent="responder", type="llm_call")
    ),
    "tool down": Trouble(
        ("tool:search_kb",), "alert", "refused", when(lambda call: fails(call, "OSError", "refused"), tool="search_kb")
    ),
    "tool empty": Trouble(
        ("tool:search_kb",), "warn", "empty", when(lambda call: call.update(result_bytes=2), tool="search_kb")
    ),
    "answers cut off": Trouble(
        _RELEASE, "warn", "cut off", when(lambda call: call.update(reason="length"), 0.6, agent="responder"), "1.1"
    ),
    "refusals": Trouble(
        _RELEASE, "warn", "refus", when(lambda call: call.update(flags=["refusal"]), 0.3, agent="responder"), "1.1"
    ),
    "thumbs down": Trouble(("version:1.1",), "warn", "thumbs", version="1.1", liked=0.4),
    "cache lost": Trouble(
        ("service:helpdesk", "provider:openai"), "warn", "cache", when(_scaled("cached_tokens", 0), service="helpdesk")
    ),
    "service dies": Trouble(("service:helpdesk",), "alert", "silent", load=lambda service, _: service != "helpdesk"),
    "job missed": Trouble(("service:ledger",), "alert", "schedule", load=lambda service, _: service != "ledger"),
    "one tenant's spend": Trouble(
        ("tenant:dune",),
        "warn",
        "spend",
        load=lambda service, _: 1 if service == "ledger" else 2.5,
        greedy_tenant="dune",
    ),
    "one tenant's tools fail": Trouble(
        ("tenant:dune",),
        "alert",
        "403",
        when(lambda call: fails(call, "Forbidden", "HTTP 403"), tenant="dune", type="tool_call"),
    ),
}
ORDINARY = {
    "steady": Trouble(),
    "a five-second blip": Trouble(strike=_OVERLOADED, seconds=5),
    "a deploy": Trouble(load=lambda service, _: service != "helpdesk", seconds=25, version_after="1.1"),
    "a release that is no worse": Trouble(version="1.1"),
    "growth": Trouble(load=lambda service, passed: 1 if service == "ledger" else 1 + 1.5 * passed),
    "an evening": Trouble(load=lambda service, passed: 1 if service == "ledger" else 0.1**passed),
    "a faster provider": Trouble(strike=when(_scaled("duration_ms", 0.4), provider="openai")),
    "a little slower": Trouble(strike=when(_scaled("duration_ms", 1.3), provider="openai")),
}


@dataclass(frozen=True)
class Fleet:
    """Healthy for `before` seconds, in trouble for `lasts`, then healthy for `after`."""

    runs_a_second: float
    before: float
    lasts: float
    after: float
    # Leaves out streams, handoffs and turns, for a high rate's sake.
    is_lean: bool = False

    @property
    def onset(self) -> float:
        return START + self.before

    @property
    def end(self) -> float:
        return self.onset + self.lasts + self.after

    def events(self, trouble: Trouble, seed: int, project: str = "fleet") -> list[Event]:
        rng, events = random.Random(seed), []
        recovery = self.onset + (trouble.seconds or self.lasts)
        for number, (service, at, is_extra) in enumerate(self._starts(trouble, recovery, rng)):
            is_struck = self.onset <= at < recovery
            tenant = trouble.greedy_tenant if is_extra else None
            tenant = tenant or rng.choices(list(TENANTS), list(TENANTS.values()))[0]
            labels = {"project": project, "run_id": f"run-{number}", "service": service}
            version = trouble.version if is_struck else trouble.version_after
            labels["version"] = version if service == "helpdesk" and at >= self.onset else "1.0"
            if service != "ledger":
                labels |= {"tenant": tenant, "user_id": f"{tenant}-{rng.randrange(300)}"}
            run = list(self._run(labels, at, trouble, recovery, rng))
            if at < self.onset and not trouble.load(service, 0.0):
                run = [event for event in run if event["ts"] < self.onset]
            elif service == "helpdesk" and rng.random() < 0.5:
                liked = rng.random() < (trouble.liked if is_struck else 0.9)
                score = {"ts": run[-1]["ts"] + rng.uniform(5, 60), "agent": "-", "type": "score", "name": "thumbs"}
                run.append(score | {"project": project, "run_id": labels["run_id"], "score": float(liked)})
            events += (msgspec.convert(event, Event) for event in run if event["ts"] <= self.end)
        return events

    def _starts(self, trouble: Trouble, recovery: float, rng: random.Random) -> Iterator[tuple[str, float, bool]]:
        def load(service: str, at: float) -> float:
            return trouble.load(service, (at - self.onset) / self.lasts) if self.onset <= at < recovery else 1.0

        for service, share in (("helpdesk", 0.7), ("billing", 0.3)):
            at = START
            while (at := at + rng.expovariate(2.5 * share * self.runs_a_second)) < self.end:
                if (draw := 2.5 * rng.random()) < load(service, at):
                    yield service, at, draw > 1
        period = min(self.before / 15, self.lasts / 4)
        for beat in range(math.ceil((self.end - START) / period)):
            if load("ledger", START + beat * period):
                yield "ledger", START + beat * period + rng.uniform(0, 0.01 * period), False

    def _run(self, labels: dict, began: float, trouble: Trouble, recovery: float, rng: random.Random) -> Iterator[dict]:
        """A model call that is struck down ends its run."""
        service, late = labels["service"], 0.0
        for captured in rng.choice(captured_runs()):
            if self.is_lean and (captured["type"] in STREAM_TYPES or captured["type"] in ("handoff", "step")):
                continue
            event = captured | labels | {"ts": began + captured["ts"] + late}
            if service != "helpdesk":
                event |= {name: f"{service}_{event[name]}" for name in ("agent", "to_agent", "tool") if name in event}
                event |= {"model": _CLAUDE[event["model"]]} if "model" in event else {}
                event |= {"provider": "anthropic"} if "provider" in event else {}
            if (
                event["type"] in ("llm_call", "tool_call")
                and event["status"] == "ok"
                and self.onset <= event["ts"] < recovery
            ):
                trouble.strike(event, rng)
                longer = (event["duration_ms"] - captured["duration_ms"]) / 1000
                event["ts"], late = event["ts"] + longer, late + longer
                if event["status"] == "error" and event["type"] == "llm_call":
                    end = {"ts": event["ts"] + 0.01, "type": "run_end", "status": "error", "detail": event["detail"]}
                    yield from (event, labels | end | {"agent": event["agent"]})
                    return
            yield event
