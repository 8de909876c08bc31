"""The `drift` section: drift."""

from headwater_schemas.rules.section import Thresholds


class DriftRules(Thresholds, kw_only=True, frozen=True):
    pass
