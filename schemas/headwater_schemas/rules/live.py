"""The `live` section: stalls, spikes, thrash and health."""

from headwater_schemas.rules.section import Thresholds


class LiveRules(Thresholds, kw_only=True, frozen=True):
    pass
