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
# Where the catalogue has no price for a service tier, it costs this many times the standard one.
_TIER_FACTORS = {"flex": 0.5, "batch": 0.5}
# Anthropic's priority tier is capacity bought ahead, at no higher price for a token.
_PRIORITY_FACTORS = {"openai": 2.0, "azure": 2.0, "google": 1.8, "aws": 1.75, "fireworks": 1.25}


class _Rates(NamedTuple):
    """Dollars a token, and a request, for calls with more than `above` input tokens."""

    above: int
    input: float
    cached: float
    cache_write: float
    cache_write_1h: float
    output: float
    reasoning: float
    request: float


# Highest threshold first. Empty for a model with no known price.
_Bands = tuple[_Rates, ...]


class Pricer:
    """Never raises and never uses the network. The first catalogue look-up loads it, which blocks for a moment."""

    def __init__(self, rules: Rules) -> None:
        self._section = rules.prices
        self._override = lru_cache(_CACHE_SIZE)(self._find_override) if rules.document.get("prices") else None

    def price(self, event: Event) -> None:
        """Fill `cost_usd` of an `llm_call` that has none. It stays None without a known model and a token count."""
        if event.type != "llm_call" or event.cost_usd is not None:
            return
        if event.cache_hit:
            event.cost_usd = 0.0
            return
        if (model := event.model) is None or (event.input_tokens is None and event.output_tokens is None):
            return
        # So that no long text becomes a key of the caches.
        tier = event.service_tier and event.service_tier[:32]
        bands = self._override and self._override(event.project, event.agent, model, tier)
        tokens_in, tokens_out = event.input_tokens or 0, event.output_tokens or 0
        for above, fresh, cached, cache_write, hour, output, reasoning, request in bands or _catalogue_bands(
            model, event.provider, tier, event.ts // _PERIOD
        ):
            if tokens_in > above:
                cost = tokens_in * fresh + tokens_out * output + request
                # Each of these is part of a count that is already paid for, so only the difference is added.
                if read := event.cached_tokens or 0:
                    read = read if read < tokens_in else tokens_in
                    cost += read * (cached - fresh)
                if written := event.cache_write_tokens or event.cache_write_1h_tokens:
                    written = min(written, tokens_in - read)
                    cost += written * (cache_write - fresh)
                    cost += min(event.cache_write_1h_tokens or 0, written) * (hour - cache_write)
                if reasoning != output and event.reasoning_tokens:
                    cost += min(event.reasoning_tokens, tokens_out) * (reasoning - output)
                event.cost_usd = cost if 0 <= cost <= MAX_NUMBER else (0.0 if cost < 0 else None)
                return

    def _find_override(self, project: str, agent: str, model: str, tier: str | None) -> _Bands:
        models = self._section.resolve(project, agent).models
        fitting = [pattern for pattern in models if matches(pattern.lower(), model.lower())]
        if not fitting:
            return ()
        price = models[max(fitting, key=lambda pattern: ("*" not in pattern, len(pattern)))]
        cached = _either(price.cached, price.input)
        written = _either(price.cache_write, price.input)
        per_million = (price.input, cached, written, _either(price.cache_write_1h, written), *[price.output] * 2, 0)
        factors = _TIER_FACTORS | {_tier_name(name): factor for name, factor in price.tiers.items()}
        return (_Rates(-1, *(dollars * factors.get(_tier_name(tier), 1) / 1e6 for dollars in per_million)),)


def _either(price: Any, otherwise: Any) -> Any:
    return otherwise if price is None else price


def _tier_name(written: str | None) -> str:
    """Vertex AI writes `ON_DEMAND_FLEX`."""
    return (written or "").strip().lower().removeprefix("on_demand_")


@lru_cache(_CACHE_SIZE)
def _catalogue_bands(model: str, provider: str | None, tier: str | None, period: float) -> _Bands:
    found = _find_model(model, provider)
    if found is None:
        return ()
    prices, factor = _tier_prices(*found, _tier_name(tier), datetime.fromtimestamp(period * _PERIOD, UTC))
    fresh, output = prices.input_mtok, prices.output_mtok
    # An entry with no price at all is a free model. One priced by the hour or the page is unknown to us.
    if fresh is None and output is None and any(price is not None for price in vars(prices).values()):
        return ()
    written = _either(prices.cache_write_mtok, fresh)
    # Each price, and what to multiply it by. Every seller of Claude takes twice the input price for an hour's write.
    hour = (fresh, 2) if "claude" in found[1].id else (written, 1)
    per_million = [
        (fresh, 1),
        (_either(prices.cache_read_mtok, fresh), 1),
        (written, 1),
        hour if prices.cache_write_1h_mtok is None else (prices.cache_write_1h_mtok, 1),
        (output, 1),
        (_either(prices.output_reasoning_mtok, output), 1),
    ]
    thresholds = {-1} | {band.start for price, _ in per_million for band in getattr(price, "tiers", ())}
    return tuple(
        _Rates._make(
            [
                above,
                *(_at(price, above) * times * factor / 1e6 for price, times in per_million),
                _at(prices.requests_kcount, above) / 1e3,
            ]
        )
        for above in sorted(thresholds, reverse=True)
    )


def _tier_prices(seller: str, entry: "ModelInfo", tier: str, at: datetime) -> tuple[Any, float]:
    """The prices on a service tier, and what to multiply them by."""
    context = {"service_tier": tier, "processing": tier, "speed": tier}
    variants = [each for each in entry.price_variants or () if each.when.items() <= context.items()]
    if not variants or tier == "default":
        factor = _PRIORITY_FACTORS.get(seller, 1) if tier == "priority" else _TIER_FACTORS.get(tier, 1)
        return entry.get_prices(at), factor
    # The catalogue dates a tier's first price from the day that it was looked up, not from when the tier began.
    first_day = min(getattr(each.constraint, "start_date", at.date()) for each in variants)
    if first_day > at.date():
        at = datetime.combine(first_day, at.timetz())
    return entry.get_prices(at, context), 1


def _at(price: Any, above: int) -> float:
    """Past a band's threshold, its price holds for every token of the call."""
    reached = [band.price for band in getattr(price, "tiers", ()) if band.start <= above]
    return float(reached[-1] if reached else getattr(price, "base", price) or 0)


@lru_cache(_CACHE_SIZE)
def _find_model(model: str, provider: str | None) -> "tuple[str, ModelInfo] | None":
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
                return seller.id, entry
    return None


def _provider_ids(written: str) -> list[str]:
    """`aws.bedrock`, `openai.chat` and `vertex_ai` each start with the provider."""
    first = written.lower().replace("_", ".").replace("-", ".").partition(".")[0]
    return [written, _PROVIDER_IDS.get(first, first)] if written else []
