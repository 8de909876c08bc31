"""The cost of a model call, from the rules file or else from the catalogue that ships with genai-prices."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from headwater_schemas.event import Event
from headwater_schemas.limits import MAX_NUMBER
from headwater_schemas.rules import Rules
from headwater_schemas.rules.section import matches

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_CACHE_SIZE = 8192
# Catalogue prices change at midnight, or on the half hour for off-peak rates.
_PERIOD = 1800
# Names that clients and OpenTelemetry use, where the catalogue has another.
_PROVIDER_IDS = {
    "amazon": "aws", "bedrock": "aws", "gcp": "google", "gemini": "google", "vertex": "google",
    "az": "azure", "xai": "x-ai", "x": "x-ai", "mistralai": "mistral", "togetherai": "together",
}  # fmt: skip


class _Rates(NamedTuple):
    """Dollars a token, and a request, for calls with more than `above` input tokens."""

    above: int
    input: float
    cached: float
    cache_write: float
    output: float
    reasoning: float
    request: float


# Highest threshold first. Empty for a model with no known price.
_Tiers = tuple[_Rates, ...]


class Pricer:
    """Never raises and never uses the network. The first catalogue look-up loads it, which blocks for a moment."""

    def __init__(self, rules: Rules) -> None:
        self._section = rules.prices
        self._override = lru_cache(_CACHE_SIZE)(self._find_override) if rules.document.get("prices") else None

    def price(self, event: Event) -> None:
        """Fill `cost_usd` of an `llm_call` that has none. It stays None without a known model and a token count."""
        if event.type != "llm_call" or event.cost_usd is not None or (model := event.model) is None:
            return
        if event.input_tokens is None and event.output_tokens is None:
            return
        tiers = self._override and self._override(event.project, event.agent, model)
        tokens_in, tokens_out = event.input_tokens or 0, event.output_tokens or 0
        for above, fresh, cached, cache_write, output, reasoning, request in tiers or _catalogue_tiers(
            model, event.provider, event.ts // _PERIOD
        ):
            if tokens_in > above:
                cost = tokens_in * fresh + tokens_out * output + request
                # Each of these is part of a count that is already paid for, so only the difference is added.
                if read := event.cached_tokens or 0:
                    read = min(read, tokens_in)
                    cost += read * (cached - fresh)
                if event.cache_write_tokens:
                    cost += min(event.cache_write_tokens, tokens_in - read) * (cache_write - fresh)
                if reasoning != output and event.reasoning_tokens:
                    cost += min(event.reasoning_tokens, tokens_out) * (reasoning - output)
                event.cost_usd = cost if 0 <= cost <= MAX_NUMBER else (0.0 if cost < 0 else None)
                return

    def _find_override(self, project: str, agent: str, model: str) -> _Tiers:
        models = self._section.resolve(project, agent).models
        fitting = [pattern for pattern in models if matches(pattern.lower(), model.lower())]
        if not fitting:
            return ()
        price = models[max(fitting, key=lambda pattern: ("*" not in pattern, len(pattern)))]
        cached = price.input if price.cached is None else price.cached
        written = price.input if price.cache_write is None else price.cache_write
        per_million = (price.input, cached, written, price.output, price.output, 0)
        return (_Rates(-1, *(dollars / 1e6 for dollars in per_million)),)


@lru_cache(_CACHE_SIZE)
def _catalogue_tiers(model: str, provider: str | None, period: float) -> _Tiers:
    entry = _find_model(model, provider)
    if entry is None:
        return ()
    prices: Any = entry.get_prices(datetime.fromtimestamp(period * _PERIOD, UTC))
    fresh, output = prices.input_mtok, prices.output_mtok
    # An entry with no price at all is a free model. One priced by the hour or the page is unknown to us.
    if fresh is None and output is None and any(price is not None for price in vars(prices).values()):
        return ()
    per_million = [
        fresh,
        fresh if prices.cache_read_mtok is None else prices.cache_read_mtok,
        fresh if prices.cache_write_mtok is None else prices.cache_write_mtok,
        output,
        output if prices.output_reasoning_mtok is None else prices.output_reasoning_mtok,
    ]
    thresholds = {-1} | {tier.start for price in per_million for tier in getattr(price, "tiers", ())}
    return tuple(
        _Rates._make(
            [above, *(_at(price, above) / 1e6 for price in per_million), _at(prices.requests_kcount, above) / 1e3]
        )
        for above in sorted(thresholds, reverse=True)
    )


def _at(price: Any, above: int) -> float:
    """Past a tier's threshold, its price holds for every token of the call."""
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(price, "base", price) or 0)


@lru_cache(_CACHE_SIZE)
def _find_model(model: str, provider: str | None) -> "ModelInfo | None":
    """Try the named provider, then one in the model's name (`openai/gpt-4o`), then whoever makes the model.

    A wrong provider is common: frameworks give their own name, and gateways are called through OpenAI's client.
    The catalogue's own look-up is avoided because it remembers every miss for ever.
    """
    from genai_prices.data import providers
    from genai_prices.data_snapshot import find_provider_by_id

    name = model.strip().lower()
    prefix, _, bare = name.replace(":", "/", 1).partition("/") if "/" not in name else name.partition("/")
    names = [name, bare, name.rpartition("/")[2]] if bare else [name]
    sellers = [
        find_provider_by_id(providers, hint) for hint in (*_provider_ids(provider or ""), *_provider_ids(prefix))
    ]
    sellers += [maker for maker in providers if maker.model_match and any(map(maker.model_match.is_match, names))]
    for seller in filter(None, sellers):
        for candidate in names:
            if entry := seller.find_model(candidate, all_providers=providers):
                return entry
    return None


def _provider_ids(written: str) -> list[str]:
    """`aws.bedrock`, `openai.chat` and `vertex_ai` each start with the provider."""
    first = written.lower().replace("_", ".").replace("-", ".").partition(".")[0]
    return [written, _PROVIDER_IDS.get(first, first)] if written else []
