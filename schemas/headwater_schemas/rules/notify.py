"""The `notify` section: paging."""

from headwater_schemas.rules.section import Thresholds


class NotifyRules(Thresholds, kw_only=True, frozen=True):
    pass
