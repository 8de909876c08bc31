"""The pen that simulated runs are written with."""

import random
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from headwater_schemas.event import Event, EventType

PROJECT = "research-desk"
_CHUNK_SECONDS = 0.5
_TENANTS = ("gazette", "gazette", "courier", "herald")


@dataclass(frozen=True)
class Model:
    name: str
    provider: str
    tokens_per_second: float


LARGE = Model("claude-sonnet-4-5", "anthropic", 85)
SMALL = Model("gpt-4o-mini", "openai", 120)
HELPER = Model("gemini-2.5-flash", "google", 180)


class Script:
    """One run. Each call adds events and moves `now` on by the time that they took."""

    def __init__(
        self,
        rng: random.Random,
        start: float,
        task_type: str,
        version: str,
        streams_from: float,
        service: str = "newsroom",
    ) -> None:
        self.rng, self.now = rng, start
        self.events: list[Event] = []
        self.run_id = f"{task_type}-{int(start) % 16**5:05x}{rng.getrandbits(12):03x}"
        self._labels: dict[str, Any] = {"run_id": self.run_id, "task_type": task_type, "version": version}
        reader = zlib.crc32(self.run_id.encode()) % 400
        self._labels |= {"service": service, "tenant": _TENANTS[reader % len(_TENANTS)], "user_id": f"reader-{reader}"}
        self._labels["session_id"] = f"reader-{reader}-{int(start) // 3600 % 1000}"
        self._streams_from = streams_from
        self._agent, self._model, self._streaming = "", SMALL, False
        self._span: str | None = None

    def about(self, typical: float, spread: float = 0.16) -> float:
        return typical * self.rng.lognormvariate(0, spread)

    def digest(self) -> str:
        return f"{self.rng.getrandbits(48):012x}"

    def add(self, type: EventType, agent: str | None = None, **fields: Any) -> None:
        self.now += 0.002
        fields.setdefault("parent_id", self._span)
        self.events.append(
            Event(
                ts=round(self.now, 3),
                agent=agent or self._agent,
                type=type,
                project=PROJECT,
                event_id=f"{self.run_id}-{len(self.events)}",
                **self._labels,
                **fields,
            )
        )

    @contextmanager
    def turn(self, agent: str, model: Model, prompt: str, **fields: Any) -> Iterator[dict[str, Any]]:
        """One agent's turn. What is put in the dictionary goes into its `step` event."""
        began, step = self.now, {"status": "ok", **fields}
        self._agent, self._model, self._span = agent, model, self.digest()
        self._streaming = began >= self._streams_from
        self._stream("start")
        yield step
        self._stream("finish")
        span, self._span = self._span, None
        duration = round((self.now - began) * 1000)
        self.add("step", span_id=span, duration_ms=duration, model=model.name, prompt_version=prompt, **step)

    def think(self, input_tokens: float, output_tokens: float) -> int:
        """A model call of about this size. Returns the tokens that it put out."""
        began, wanted = self.now, round(self.about(output_tokens))
        rate, first_token = self.about(self._model.tokens_per_second, 0.05), self.about(0.55, 0.3)
        self.now += first_token
        self.generate(wanted / rate, lambda _: rate)
        read = round(self.about(input_tokens, 0.06))
        self.add(
            "llm_call",
            span_id=self.digest(),
            status="ok",
            model=self._model.name,
            provider=self._model.provider,
            input_tokens=read,
            cached_tokens=min(read, 400),
            output_tokens=wanted,
            ttft_ms=round(first_token * 1000),
            duration_ms=round((self.now - began) * 1000),
        )
        return wanted

    def fail(self, error_class: str, detail: str, attempt: int) -> None:
        """A model call that is refused, and the pause before the next try."""
        self.now += 0.2
        model = {"model": self._model.name, "provider": self._model.provider}
        failure = {"status": "error", "error_class": error_class, "detail": detail, "attempt": attempt}
        self.add("llm_call", None, span_id=self.digest(), duration_ms=200, **model, **failure)
        self.pause(0.4 * attempt)

    def generate(self, seconds: float, rate_at: Callable[[float], float]) -> None:
        """A stream of tokens, whose rate depends on the seconds since it began."""
        began = self.now
        for chunk in range(1, int(seconds / _CHUNK_SECONDS) + 1 if self._streaming else 0):
            elapsed = chunk * _CHUNK_SECONDS
            self.now = began + elapsed
            self.add("tokens", count=round(rate_at(elapsed) * _CHUNK_SECONDS * self.rng.uniform(0.88, 1.12)))
            if chunk % 4 == 0:
                self.add("sample", progress=round(elapsed / seconds, 2))
        self.now = max(self.now, began + seconds)

    def call(self, tool: str, seconds: float, error: str | None = None, **fields: Any) -> None:
        took = self.about(seconds, 0.25)
        self._stream("tool_start", tool=tool)
        self.now += took
        self._stream("tool_end", tool=tool)
        outcome = {"status": "error", "error_class": error} if error else {"status": "ok", "result_hash": self.digest()}
        fields = {"args_hash": self.digest(), **outcome, **fields}
        self.add("tool_call", span_id=self.digest(), tool=tool, duration_ms=round(took * 1000), **fields)

    def hand(self, receiver: str, tokens: int) -> None:
        self.add("handoff", to_agent=receiver, payload_tokens=tokens, payload_hash=self.digest())

    def pause(self, seconds: float = 0.15) -> None:
        self.now += self.about(seconds)

    def _stream(self, type: EventType, **fields: Any) -> None:
        if self._streaming:
            self.add(type, **fields)
