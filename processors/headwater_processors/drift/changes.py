"""Changes to an agent's configuration, as its runs show them. Values that serve side by side are one change."""

import re
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from headwater_processors.texts import shortened
from headwater_schemas.run import AgentFigures

# In the order in which they are suspected.
WHATS = ("prompt", "model", "tool", "config", "deploy")
# More values than this at once is a setting that varies by run, such as a seed.
_MAX_VARIANTS = 6
# Not a setting of the agent's own, but the label of its runs.
VERSION = "version"
# A value is a setting, and not one run's or one customer's, after so many runs for several callers, or for one.
_PROVEN_RUNS, _PROVEN_ALONE = 3, 20
# Among one-off values, since each of several workers may send the same one.
_PROVEN_IF_ERRATIC = 12
# A setting that varied is steady again after this many runs with no new value.
_STEADY_RUNS = 30
_HASH = re.compile("[0-9a-f]{12,}")
_MAX_EXCLUDED = 600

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
    # The only user or session that has had it, if the runs say.
    caller: str = ""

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
    version: str | None = None
    # For each setting, the new values that count as changes only if they last.
    pending: dict[str, dict[str, Change]] = field(default_factory=dict)
    # The settings that have had one-off values.
    erratic: list[str] = field(default_factory=list)
    # For each setting, the last value that had served long, and the count at which it last did.
    settled: dict[str, tuple[str, int]] = field(default_factory=dict)
    # The settings that differ from run to run, and the count at which each setting last had a new value.
    varying: list[str] = field(default_factory=list)
    renewed: dict[str, int] = field(default_factory=dict)
    # Some value has yet to prove itself, so every run is looked at.
    settling: bool = False

    def repeats(self, agent: AgentFigures, version: str | None) -> bool:
        """Count the run if it has nothing new to say, which is nearly always."""
        if self.following or self.settling or version != self.version:
            return False
        if (agent.prompt_version, agent.model, agent.tools, agent.params) != self.latest:
            return False
        self.count += 1
        self.streak += 1
        return True

    def note(self, agent: AgentFigures, version: str | None, caller: str, here: Change) -> list[Change]:
        """Count the run, and return the changes that it shows or confirms. `here` dates and places a new one."""
        for what, text in self.current.items():
            if self.streak:
                self.variants[what][text].last = self.count
                self.variants[what][text].seen += self.streak
        self.count, self.streak, self.settling = self.count + 1, 0, False
        self.latest, self.version = (agent.prompt_version, agent.model, agent.tools, agent.params), version
        settings = settings_of(agent) | ({VERSION: version} if version else {})
        return [change for what, text in settings.items() if (change := self._note(what, text, caller, here))]

    def _note(self, what: str, text: str, caller: str, here: Change) -> Change | None:
        before, self.current[what] = self.current.get(what), text
        variants, pending = self.variants.setdefault(what, {}), self.pending.get(what, {})
        if before is not None and variants[before].seen >= _PROVEN_ALONE:
            self.settled[what] = before, self.count
        is_new = self._count(what, text, caller)
        doubtful = self._doubtful(what, text)
        if self.count - self.renewed.get(what, 0) >= _STEADY_RUNS and (what in self.varying or len(doubtful) > 1):
            self.varying = [other for other in self.varying if other != what]
            while doubtful:
                del variants[doubtful.pop()]
        is_proven = self._is_proven(what, variants[text])
        self.settling |= what in self.varying or len(doubtful) > 1 or not is_proven
        self.pending[what] = {each: pending[each] for each in pending if each in variants and what not in self.varying}
        settled = self.settled[what][0] if what in self.settled else None
        if what in self.varying or before is None:
            return None
        if is_new and text not in (before, settled):
            if doubtful and what not in self.erratic:
                self.erratic.append(what)
            # No customer's name is in a model's. A process hashes its first prompts before it knows their template.
            if what == "model" or not (what in self.erratic or (what == "prompt" and _HASH.fullmatch(text))):
                return replace(here, what=what, before=before, after=text, excluded=[])
            # A release begins with its one-off values.
            began, left_value = (here, before) if settled is None else (pending.get(before, here), settled)
            self.pending[what][text] = replace(began, what=what, before=left_value, after=text, excluded=[])
        elif is_proven and (change := self.pending[what].pop(text, None)):
            left = variants.get(change.before)
            is_second = left is not None and left.last < variants[text].first
            is_second = is_second and doubtful in ([], [change.before])
            return change if change.before == settled or is_second else None
        return None

    def _is_proven(self, what: str, variant: Variant) -> bool:
        usual = _PROVEN_IF_ERRATIC if what in self.erratic else _PROVEN_RUNS
        return variant.seen >= (_PROVEN_ALONE if variant.caller else usual)

    def _doubtful(self, what: str, but: str) -> list[str]:
        return [text for text, each in self.variants[what].items() if text != but and not self._is_proven(what, each)]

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

    def _count(self, what: str, text: str, caller: str) -> bool:
        """Returns whether the value was not in service."""
        variants = self.variants[what]
        for old in [old for old, variant in variants.items() if variant.retired(self.count)]:
            del variants[old]
        is_new = text not in variants
        variant = Variant(self.count, self.count, 0, caller) if is_new else variants.pop(text)
        variants[text] = variant
        variant.last, variant.seen = self.count, variant.seen + 1
        if variant.caller != caller:
            variant.caller = ""
        if is_new:
            self.renewed[what] = self.count
        if len(variants) > _MAX_VARIANTS:
            doubtful, served = self._doubtful(what, text), self.settled.get(what, ("", 0))[1]
            if what not in self.varying and (not doubtful or self.count - served >= _STEADY_RUNS):
                self.varying.append(what)
            del variants[(doubtful or list(variants))[0]]
        return is_new


def settings_of(agent: AgentFigures) -> dict[str, str]:
    """The settings that the agent reported, as text, by their name in `WHATS`."""
    values = (agent.prompt_version, agent.model, agent.tools, agent.params)
    return {what: _as_text(value) for what, value in zip(WHATS, values, strict=False) if value is not None}


def _as_text(value: str | list[str] | dict[str, Any]) -> str:
    if isinstance(value, dict):
        return shortened(msgspec.json.encode(value, order="sorted").decode())
    return shortened(value if isinstance(value, str) else ", ".join(sorted(value)))
