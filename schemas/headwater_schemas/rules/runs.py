"""The `runs` section: the failure modes of a run."""

from headwater_schemas.rules.section import Thresholds


class RunRules(Thresholds, kw_only=True, frozen=True):
    pass
