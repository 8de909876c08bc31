"""Changes to an agent's configuration, as its runs show them. Values that serve side by side are one change."""

from typing import Any, Literal

import msgspec
import xxhash
from msgspec import Struct, field

from headwater_schemas.run import AgentFigures

# In the order in which they are suspected.
WHATS = ("prompt", "model", "tool", "config", "deploy")
# More values than this at once is a setting that varies by run, such as a seed.
_MAX_VARIANTS = 6
_MAX_EXCLUDED = 600
_MAX_TEXT = 300

Configuration = tuple[str | None, str | None, list[str] | None, dict[str, Any] | None]


class Change(Struct):
    component: str
    what: str
    before: str
    after: str
    ts: float
    source: Literal["event", "observed"]
    # The rest is for observed changes: the first run with the new value, and that run's task type.
    run: int | None = None
    task_type: str = ""
    # Later runs that had another value, and how many of them began after the change.
    excluded: list[int] = field(default_factory=list)
    beside: int = 0
    served: int = 1
    next_test: int = 5

    @property
    def canary(self) -> bool:
        return self.beside >= 3

    def repeats(self, other: "Change") -> bool:
        """It is the same release, seen again: by another task type, or as an event and in the runs."""
        same = (self.component, self.what, self.after) == (other.component, other.what, other.after)
        return same and (self.ts == other.ts or (self.task_type, self.source) != (other.task_type, other.source))


class Variant(Struct, array_like=True):
    """One value of one setting. Times are counts of the agent's runs."""

    first: int
    last: int
    seen: int = 0

    def retired(self, now: int) -> bool:
        """Absent for far longer than its share of the traffic explains."""
        patience = 200.0 if self.seen < 5 else max(20.0, 12 * (self.last - self.first + 1) / self.seen)
        return now - self.last > patience


class Setup(Struct):
    """What one agent has run with, for one task type."""

    latest: Configuration = (None, None, None, None)
    count: int = 0
    # Runs in a row with `latest`, which `variants` does not count yet.
    streak: int = 0
    current: dict[str, str] = field(default_factory=dict)
    variants: dict[str, dict[str, Variant]] = field(default_factory=dict)
    # For each setting, the run of its newest change, while the value before that may still be serving.
    following: dict[str, int] = field(default_factory=dict)

    def repeats(self, agent: AgentFigures) -> bool:
        """Count the run if it has nothing new to say, which is nearly always."""
        if self.following or (agent.prompt_version, agent.model, agent.tools, agent.params) != self.latest:
            return False
        self.count += 1
        self.streak += 1
        return True

    def note(self, agent: AgentFigures) -> list[tuple[str, str, str]]:
        """Count the run. Returns `(what, before, after)` for each value that was not in service."""
        for what, text in self.current.items():
            if self.streak:
                self.variants[what][text].last = self.count
                self.variants[what][text].seen += self.streak
        self.count, self.streak = self.count + 1, 0
        self.latest = (agent.prompt_version, agent.model, agent.tools, agent.params)
        changed = []
        for what, text in settings_of(agent).items():
            before = self.current.get(what)
            if self._is_new(self.variants.setdefault(what, {}), text) and before not in (None, text):
                changed.append((what, before or "", text))
            self.current[what] = text
        return changed

    def follow(self, change: Change, run: int, started_at: float) -> bool:
        """Put the run just noted on its side of a change. False once only one side is left."""
        if self.current[change.what] == change.after:
            change.served += 1
        else:
            change.excluded.append(run)
            del change.excluded[:-_MAX_EXCLUDED]
            change.beside += started_at > change.ts
        sides = [self.variants[change.what].get(text) for text in (change.before, change.after)]
        return all(side is not None and not side.retired(self.count) for side in sides)

    def _is_new(self, variants: dict[str, Variant], text: str) -> bool:
        for old in [old for old, variant in variants.items() if variant.retired(self.count)]:
            del variants[old]
        is_new = text not in variants
        variant = variants.pop(text, None) or Variant(self.count, self.count)
        variant.last, variant.seen = self.count, variant.seen + 1
        variants[text] = variant
        if len(variants) > _MAX_VARIANTS:
            del variants[next(iter(variants))]
            return False
        return is_new


def settings_of(agent: AgentFigures) -> dict[str, str]:
    """The settings that the agent reported, as text, by their name in `WHATS`."""
    values = (agent.prompt_version, agent.model, agent.tools, agent.params)
    return {what: _as_text(value) for what, value in zip(WHATS, values, strict=False) if value is not None}


def shortened(text: str) -> str:
    """Long values that differ stay different."""
    if len(text) <= _MAX_TEXT:
        return text
    return f"{text[:_MAX_TEXT]}… ({xxhash.xxh32_hexdigest(text.encode(errors='replace'))})"


def _as_text(value: str | list[str] | dict[str, Any]) -> str:
    if isinstance(value, dict):
        return shortened(msgspec.json.encode(value, order="sorted").decode())
    return shortened(value if isinstance(value, str) else ", ".join(sorted(value)))
