"""The whole rules document."""

from dataclasses import dataclass
from typing import Any

from headwater_schemas.durations import parse_duration
from headwater_schemas.rules.drift import DriftRules
from headwater_schemas.rules.live import LiveRules
from headwater_schemas.rules.notify import NotifyRules
from headwater_schemas.rules.prices import PriceRules
from headwater_schemas.rules.runs import RunRules
from headwater_schemas.rules.section import Section


class RulesError(ValueError):
    """Every problem in a rules document, together."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


@dataclass(frozen=True)
class Rules:
    # What was parsed, as plain JSON values. Checkpoints keep it, and two rules are the same if it is.
    document: dict[str, Any]
    warnings: tuple[str, ...]
    cooldown: float
    # How long a verdict waits for a late event that could reverse it.
    lateness: float
    live: Section[LiveRules]
    runs: Section[RunRules]
    drift: Section[DriftRules]
    prices: Section[PriceRules]
    notify: Section[NotifyRules]


def parse_rules(document: dict[str, Any]) -> Rules:
    """`parse_rules({})` gives the defaults. Raises RulesError."""
    problems: list[str] = []
    defaults = document.get("defaults", {})
    rules = Rules(
        document=document,
        warnings=(),
        cooldown=parse_duration(defaults.get("cooldown", "30m")),
        lateness=parse_duration(defaults.get("lateness", "5s")),
        live=Section(LiveRules, "live", document.get("live"), problems),
        runs=Section(RunRules, "runs", document.get("runs"), problems),
        drift=Section(DriftRules, "drift", document.get("drift"), problems),
        prices=Section(PriceRules, "prices", document.get("prices"), problems),
        notify=Section(NotifyRules, "notify", document.get("notify"), problems),
    )
    if problems:
        raise RulesError(problems)
    return rules
