"""Which check judges which agent and capability."""

from collections.abc import Iterable

from headwater_processors.liveness.verdicts import CALLS, Pair
from headwater_schemas.rules.checks import Check
from headwater_schemas.rules.section import matches

# Judges the calls of an agent that any check covers. Like every check with no rules, it finds only hard failures.
OF_CALLS = Check("*", "*", CALLS, None, (), None, None, None)


def own_pair(check: Check) -> Pair:
    """The pair that a check names. For a pattern, it stands in until an event matches."""
    return Pair(check.project, check.agent, check.capability)


class Coverage:
    """One check judges a pair: the one that names it, else the pattern that spells out most, else the later one."""

    def __init__(self, checks: Iterable[Check]) -> None:
        self._named = {own_pair(check): check for check in checks}
        self._patterns = sorted((check for check in self._named.values() if check.is_pattern), key=_precision)[::-1]

    def check_for(self, pair: Pair) -> Check | None:
        if pair.capability == CALLS:
            covered = (matches(each.agent, pair.agent) and matches(each.project, pair.project) for each in self._named)
            return OF_CALLS if any(covered) else None
        if pair in self._named:
            return self._named[pair]
        return next(iter(self.patterns_over(pair)), None)

    def patterns_over(self, pair: Pair) -> list[Check]:
        return [check for check in self._patterns if check.covers(pair.project, pair.agent, pair.capability or "")]


def _precision(check: Check) -> tuple[bool, bool, bool, int]:
    spelled = len("".join(own_pair(check)).replace("*", ""))  # type: ignore[arg-type]
    return "*" not in check.agent, "*" not in check.capability, "*" not in check.project, spelled
