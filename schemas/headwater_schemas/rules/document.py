"""The whole rules document."""

from dataclasses import dataclass
from typing import Any

from headwater_schemas.durations import parse_duration
from headwater_schemas.event import DEFAULT_PROJECT
from headwater_schemas.rules.checks import Check, read_checks
from headwater_schemas.rules.destinations import DestinationRule, read_destinations
from headwater_schemas.rules.drift import DriftRules
from headwater_schemas.rules.fields import Fields, read_name
from headwater_schemas.rules.live import LiveRules
from headwater_schemas.rules.monitors import Budget, Monitor, read_budgets, read_monitors
from headwater_schemas.rules.notify import NotifyRules
from headwater_schemas.rules.prices import PriceRules
from headwater_schemas.rules.runs import RunRules
from headwater_schemas.rules.section import Section, Thresholds
from headwater_schemas.rules.windows import read_zone

SECTIONS: dict[str, type[Thresholds]] = {
    "live": LiveRules,
    "runs": RunRules,
    "drift": DriftRules,
    "prices": PriceRules,
    "notify": NotifyRules,
}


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
    checks: tuple[Check, ...]
    live: Section[LiveRules]
    runs: Section[RunRules]
    drift: Section[DriftRules]
    prices: Section[PriceRules]
    notify: Section[NotifyRules]
    destinations: tuple[DestinationRule, ...] = ()
    monitors: tuple[Monitor, ...] = ()
    budgets: tuple[Budget, ...] = ()


def parse_rules(document: object) -> Rules:
    """`parse_rules({})` gives the defaults. Raises RulesError."""
    problems: list[str] = []
    warnings: list[str] = []
    fields = Fields(
        document, "", ("defaults", "checks", "monitors", "budgets", *SECTIONS, "destinations", "$schema"), problems
    )
    defaults = Fields(
        fields.values.get("defaults", {}), "defaults", ("tz", "cooldown", "lateness", "project"), problems
    )
    cooldown = defaults.optional("cooldown", parse_duration, 30 * 60.0)
    lateness = defaults.optional("lateness", parse_duration, 5.0)
    project = defaults.optional("project", read_name, DEFAULT_PROJECT)
    zone = defaults.optional("tz", read_zone, read_zone("UTC"))
    checks = read_checks(fields, project, zone, warnings)
    watched = project if "project" in defaults.values else "*"
    monitors, budgets = read_monitors(fields, watched), read_budgets(fields, watched, zone)
    sections: dict[str, Section[Any]] = {
        name: Section(kind, name, fields.values.get(name), problems) for name, kind in SECTIONS.items()
    }
    destinations = read_destinations(fields)
    if problems:
        raise RulesError(problems)
    return Rules(
        fields.values,
        tuple(warnings),
        float(cooldown),
        float(lateness),
        checks,
        **sections,
        destinations=destinations,
        monitors=monitors,
        budgets=budgets,
    )
