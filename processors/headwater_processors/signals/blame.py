"""From the rises of many parts to the one at fault: the smallest that holds the harm while its siblings are well.

That part has the most evidence. A larger one is diluted by what is well in it, and a smaller one leaves harm out.
"""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from headwater_processors.signals.changes import Change
from headwater_processors.signals.lone_caller import lone_callers_cause
from headwater_processors.signals.measures import ENOUGH, Measure
from headwater_processors.signals.parts import Part
from headwater_processors.signals.rises import Estimate, Rise, Sums

# A rise with less of a score is not worth estimating.
WORTH_A_LOOK = 4.0
# With this lead over its rivals, a part is about twenty times as likely as each.
_CLEAR_LEAD = 3.0
_SEVERAL_RUNS = 3
_NEAR_TOTAL = 0.9
# A near-total failure need not last as long as a milder one.
_BRIEF_SECONDS = 10.0
_LITTLE_HISTORY = 30
_AT_A_CHANGE = 2.5
# Few tools fail in this way in their ordinary work, as they do when they find nothing.
_CUT_OFF, _IF_CUT_OFF = re.compile(r"connect|unreachable|unavailable|\b50[23]\b", re.I), 4.0
_OUTSIDE = ("provider", "model")
_PROVIDERS_OWN = re.compile(r"overload|rate.?limit|unavailable|\b(429|5\d\d)\b", re.I)
_UNREACHABLE = re.compile(r"connect|refused|time[d ]*out|unavailable|unauthori|forbidden|\b(40[13]|5\d\d)\b", re.I)


class Verdict(NamedTuple):
    part: Part
    estimate: Estimate
    # The parts that fit about as well.
    rivals: list[Part]


def find_cause(
    measure: Measure,
    rises: dict[Part, Rise],
    support: dict[Part, float],
    change_before: Callable[[Part, Rise, float], Change | None],
    judged: Callable[[], list[str]],
) -> Verdict | None:
    """None while it is too soon to say. `support` is evidence from another measure of the same trouble.

    `judged` gives the keys of the baselines that are in use.
    """
    estimates = {
        part: _estimate(measure, part, rise)
        for part, rise in rises.items()
        if rise.score >= WORTH_A_LOOK / 2 and not _is_one_agents_doing(measure, part, rise)
    }

    def standing(part: Part) -> float:
        estimate, rise = estimates[part], rises[part]
        advance = measure.causes[part[0]] - (1.0 if part[0] == "agent" and part[2] else 0.0)
        if part[0] == "version":
            change = change_before(part, rise, estimate.sums.at)
            advance += 1.0 if change and change.after == part[1] else -2.0
        elif part[0] in _OUTSIDE and _PROVIDERS_OWN.search(rise.harm.error() or ""):
            advance += _CLEAR_LEAD
        return estimate.evidence + advance + support.get(part, 0.0)

    standings = {part: standing(part) for part in estimates}
    ranked = sorted(standings, key=standings.__getitem__, reverse=True)
    if not ranked:
        return None
    best, estimate = ranked[0], estimates[ranked[0]]
    evidence = estimate.evidence + min(support.get(best, 0.0), measure.enough / 2)
    if measure.code == "flag_rise" and change_before(best, rises[best], estimate.sums.at):
        # The onset is then one guess, not the best of many.
        evidence += _AT_A_CHANGE
    if best[0] == "tool" and estimate.sums.now >= _NEAR_TOTAL and _CUT_OFF.search(rises[best].harm.error() or ""):
        evidence += _IF_CUT_OFF
    if evidence < measure.enough or not _is_due(measure, rises[best], estimate.sums):
        return None
    rivals = [part for part in ranked[1:] if standings[best] - standings[part] < _CLEAR_LEAD and part[:2] != best[:2]]
    # More of the same will never tell apart two parts that have the same calls.
    is_open = any(abs(estimates[part].sums.runs - estimate.sums.runs) > 0.1 * estimate.sums.runs for part in rivals)
    # A provider and its model lead to the same door, so little is gained by waiting to tell them apart.
    patience = 1.3 if all(part[0] in _OUTSIDE for part in (best, *rivals)) else 2.0
    if is_open and evidence < patience * measure.enough:
        return None
    if measure.code != "slow" or best[0] not in _OUTSIDE:
        return Verdict(best, estimate, rivals)
    change = change_before(best, rises[best], estimate.sums.at)
    has_changed = change is not None and any(label in rises[best].harm.labels for label in change.scope)
    part = lone_callers_cause(best, estimate.sums.at, rises, judged(), has_changed)
    if part is None:
        return None
    if part != best:
        # With no change to point at the agent, its model fits as well as it does.
        rivals = [best] if part[0] == "agent" and not has_changed else []
    return Verdict(part, rises[part].estimate(measure), rivals)


def _is_one_agents_doing(measure: Measure, part: Part, rise: Rise) -> bool:
    """A model or provider is blamed for flagged answers only once they show in a second agent."""
    is_of_answers = measure.code == "flag_rise" and part[0] in _OUTSIDE
    return is_of_answers and sum(label.startswith("agent:") for label in rise.harm.labels) == 1


def _estimate(measure: Measure, part: Part, rise: Rise) -> Estimate:
    """With no history, a refused key or near-total failure in several runs speaks for itself."""
    estimate = rise.estimate(measure)
    if measure.severity != "alert" or estimate.history >= _LITTLE_HISTORY or estimate.sums.usual > 0.3:
        return estimate
    whole = rise.lately(0.0, 0.0)
    whole.at, runs = rise.steps[0].at, rise.harm.runs
    error = rise.harm.error() or ""
    is_plain = "provider" in measure.causes or _UNREACHABLE.search(error)
    # Some tools mostly answer that they found nothing. One that gives no reason may be such a tool.
    needed = 5 if is_plain else 10 if " " in error or "tool" not in measure.causes else math.inf
    is_refused = rise.harm.refused >= _SEVERAL_RUNS and runs >= _SEVERAL_RUNS and whole.now >= 0.3
    if is_refused or (runs >= needed and whole.now >= _NEAR_TOTAL):
        return Estimate(max(estimate.evidence, ENOUGH + 3 * (runs * min(1.0, whole.now) - 1)), whole, estimate.history)
    return estimate


def _is_due(measure: Measure, rise: Rise, sums: Sums) -> bool:
    if not sums.is_harm(measure):
        return False
    if (rise.harm.runs if measure.is_share else sums.runs / 2) < _SEVERAL_RUNS:
        return False
    is_severe = measure.is_share and sums.now - sums.usual >= 0.6
    lasting = min(measure.lasting, _BRIEF_SECONDS) if is_severe else measure.lasting
    # The harm must still be there, and not only in the average of a spell that is over.
    lately = rise.lately(rise.steps[-1].at - lasting / 3, sums.runs / 4)
    return rise.last_bad_at - sums.at >= lasting and lately.now - lately.usual >= 0.7 * measure.least
