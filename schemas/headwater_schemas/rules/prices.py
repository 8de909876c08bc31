"""The `prices` section: what models cost, where the built-in catalogue is wrong for you or has no entry."""

from typing import Annotated

from msgspec import Meta, field

from headwater_schemas.rules.section import Thresholds

Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class ModelPrice(Thresholds, kw_only=True, frozen=True):
    """US dollars for a million tokens. A cache price that is left out is the input price."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None
    # Else the price of any cache write.
    cache_write_1h: Dollars | None = None
    # What each service tier multiplies the prices by. `flex` and `batch` are 0.5 unless given, and others 1.
    tiers: dict[str, Annotated[float, Meta(ge=0, le=1000)]] = field(default_factory=dict)


class PriceRules(Thresholds, kw_only=True, frozen=True):
    # By model name, in any letter case. `*` stands for any text; an exact name wins, then the longest pattern.
    models: dict[str, ModelPrice] = field(default_factory=dict)
