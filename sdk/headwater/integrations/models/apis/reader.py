"""What is read from a response, whatever its API."""

from typing import Any

from headwater.integrations.models.apis.messages import Json, Message, at

Counts = dict[str, int | None]

THINKING = "thinking"
_ABSURD = 10**12
_ORDINARY_TIERS = ("", "auto", "default", "standard", "standard_only", "on_demand", "unspecified")


def count(usage: Any, *path: str) -> int | None:
    value = at(usage, *path)
    return value if type(value) is int and 0 <= value < _ABSURD else None


def word(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def first(*counts: int | None) -> int | None:
    return next((each for each in counts if each is not None), None)


def total(*counts: int | None) -> int | None:
    """Unknown only if all are."""
    return None if first(*counts) is None else sum(each or 0 for each in counts)


def dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _ABSURD else None


class Reader:
    """Fed a whole body or each event of a stream. `read_event` returns the output that it found."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.response_id: str | None = None
        self.finish_reason: str | None = None
        self.error: Any = None
        self.done = False  # Nothing more of interest will come.
        self.answer = Message()
        # What the stream has said that it does next, unseen: THINKING, or the name of a tool that the provider runs.
        self.hidden_work: str | None = None
        self.usage: Json = {}
        self._tier: Any = None

    def read_body(self, body: Json) -> None:
        self.read_event(body)

    def read_event(self, event: Json) -> str:
        raise NotImplementedError

    def tokens(self) -> Counts:
        """Counts in which cached tokens are part of input, and reasoning is part of output. None is unknown."""
        raise NotImplementedError

    def side_calls(self) -> list[Json]:
        """The model and counts of each call to another model that the provider made on the way."""
        return []

    def service_tier(self) -> str | None:
        fast = "fast" if self.usage.get("speed") == "fast" else None
        tier = str(fast or self._tier or self.usage.get("service_tier") or "").lower().removeprefix("on_demand_")
        return None if tier.removeprefix("traffic_type_") in _ORDINARY_TIERS else tier

    def stated_cost(self) -> float | None:
        """As OpenRouter, Perplexity, xAI and DeepInfra state it."""
        usage = self.usage
        if (cost := dollars(usage.get("cost"))) is not None:
            # With the customer's own key, that is only the gateway's fee.
            upstream = usage.get("is_byok") and dollars(at(usage, "cost_details", "upstream_inference_cost"))
            return cost + (upstream or 0)
        if ticks := count(usage, "cost_in_usd_ticks"):
            return ticks / 1e10
        return dollars(at(usage, "cost", "total_cost") or usage.get("estimated_cost"))

    def _read_envelope(self, body: Json) -> None:
        self.model = body.get("model") or self.model
        self.response_id = body.get("id") or self.response_id
        self.error = body.get("error") or self.error
        self._tier = body.get("service_tier") or self._tier
        self._read_usage(body.get("usage") or at(body, "x_groq", "usage"))

    def _read_usage(self, usage: Any) -> None:
        """Streams repeat running totals, so the last of each count stands."""
        if isinstance(usage, dict):
            self.usage.update({name: value for name, value in usage.items() if value is not None})
