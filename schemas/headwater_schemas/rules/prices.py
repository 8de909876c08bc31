"""The `prices` section: what models cost."""

from headwater_schemas.rules.section import Thresholds


class PriceRules(Thresholds, kw_only=True, frozen=True):
    pass
