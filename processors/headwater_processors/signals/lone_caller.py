"""A slowing that shows in one agent alone: it is that agent's, its model's or its provider's.

Their own calls cannot tell these apart. The provider's other models can, and so can a change to the agent.
"""

from headwater_processors.signals.parts import Part
from headwater_processors.signals.rises import Rise

# In nats: what one call of another model says, if it is slow and if it is not, and what settles the matter.
_IF_SLOW, _IF_WELL, _SETTLED = 1.2, -1.6, 3.0
# How long after the onset the provider's other models are waited for.
_LONGEST_WAIT = 180.0
# A provider's rise that is this much younger than the agent's has been undone in between, by calls that were well.
_RESTARTED = 30.0


def lone_callers_cause(
    best: Part, onset: float, rises: dict[Part, Rise], known: list[str], has_changed: bool
) -> Part | None:
    """`known` has the keys of the baselines that can judge a call. None while it is too soon to say."""
    rise = rises[best]
    agents, providers, models = (rise.harm.names(kind) for kind in ("agent", "provider", "model"))
    if best[0] not in ("provider", "model") or len(agents) != 1 or len(providers) != 1:
        return best
    agent, provider = ("agent", agents[0], ""), ("provider", providers[0], "")
    if agent not in rises:
        return best
    others = [key for key in known if _is_another_model(key, providers[0], models)]
    evidence = _evidence_of_others(rises.get(provider), others, models, onset) if others else 0.0
    if evidence >= _SETTLED:
        return provider
    if has_changed or evidence <= -_SETTLED:
        return agent
    if others and rise.steps[-1].at - onset < _LONGEST_WAIT:
        return None
    return agent if evidence < 0 else best


def _is_another_model(key: str, provider: str, models: list[str]) -> bool:
    names = key.split("\0")
    return names[2] == provider and names[3] not in models


def _evidence_of_others(rise: Rise | None, others: list[str], models: list[str], onset: float) -> float:
    """That the provider's other models are slow too. It is negative if they are well."""
    if rise is None or rise.steps[0].at > onset + _RESTARTED:
        return -_SETTLED
    calls = sum(rise.weights[key][0] for key in others if key in rise.weights)
    slow = rise.harm.total - sum(rise.harm.labels.get(f"model:{name}", 0.0) for name in models)
    return slow * _IF_SLOW + (calls - slow) * _IF_WELL
