"""`diff`: where two recordings part."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from headwater.replaying.format.matching import Masker, difference, fingerprint, printable
from headwater.replaying.format.recordings import Decision, Recording
from headwater.replaying.format.sources import Source, load_recording
from headwater.replaying.format.summaries import outcome_of, outline

# A provider makes these up anew each time, and the application sends them back.
_PROVIDER_IDS = (
    "id",
    "call_id",
    "tool_call_id",
    "tool_use_id",
    "previous_response_id",
    "signature",
    "encrypted_content",
)


@dataclass(frozen=True)
class Change:
    """`a` and `b` are the decision's numbers in the two recordings. One is None if it was made only in the other."""

    a: int | None
    b: int | None
    summary: str
    diff: str = ""

    def __str__(self) -> str:
        return f"{printable(self.summary)}\n{self.diff}".strip()


@dataclass(frozen=True)
class Difference:
    """True if anything changed."""

    changes: list[Change]

    @property
    def first(self) -> Change | None:
        return self.changes[0] if self.changes else None

    def __bool__(self) -> bool:
        return bool(self.changes)

    def __str__(self) -> str:
        if not self.changes:
            return "The recordings have the same decisions."
        first, *others = self.changes
        return "\n\n".join([f"First change: {first}", *map(str, others), f"Changes in all: {len(self.changes)}"])


def diff(a: Source, b: Source) -> Difference:
    """Every changed decision, earliest first. The order of parallel calls is no change. Raises RecordingError."""
    old, new = load_recording(a), load_recording(b)
    placed = list(_decision_changes(old, new))
    routes = [sorted(f"{each.agent or 'the caller'} to {each.to_agent}" for each in one.handoffs) for one in (old, new)]
    if routes[0] != routes[1]:
        place = next((x.after for x, y in zip(old.handoffs, new.handoffs, strict=False) if x != y), len(old.decisions))
        placed.append(
            (place + 0.1, Change(None, None, "the handoffs changed", difference(routes[0], routes[1], ("A", "B"))))
        )
    return Difference([change for _, change in sorted(placed, key=lambda each: each[0])])


def _content(decision: Decision) -> dict[str, Any]:
    asked = Masker(_PROVIDER_IDS if decision.is_http else ()).comparable(decision.input, decision.is_http)
    return {"input": asked, "output": outcome_of(decision)}


def _decision_changes(old: Recording, new: Recording) -> Iterator[tuple[float, Change]]:
    for before, after in _pairs(old.decisions, new.decisions):
        if before and after:
            contents = _content(before), _content(after)
            if changed := [name for name in ("input", "output") if contents[0][name] != contents[1][name]]:
                moved = "" if before.number == after.number else f", which is {after.number} in B,"
                summary = f"{before}{moved} has another {' and '.join(changed)}"
                change = Change(before.number, after.number, summary, difference(*contents, ("A", "B")))
                yield min(before.number, after.number), change
        elif before:
            yield before.number, Change(before.number, None, f"{before} is only in A: {outline(before)}")
        elif after:
            yield after.number, Change(None, after.number, f"{after} is only in B: {outline(after)}")


def _pairs(old: list[Decision], new: list[Decision]) -> Iterator[tuple[Decision | None, Decision | None]]:
    """As in a replay: by agent, name and input, and what is left by position."""
    sides: dict[tuple[Any, ...], tuple[list[Decision], list[Decision]]] = defaultdict(lambda: ([], []))
    for side, decisions in enumerate((old, new)):
        for each in decisions:
            sides[each.kind, each.agent, each.name if each.kind == "tool" else None][side].append(each)
    for olds, news in sides.values():
        by_input = defaultdict(list)
        for each in news:
            by_input[fingerprint(_content(each)["input"])].append(each)
        unmatched = []
        for each in olds:
            if twins := by_input.get(fingerprint(_content(each)["input"])):
                yield each, twins.pop(0)
            else:
                unmatched.append(each)
        left = sorted((each for twins in by_input.values() for each in twins), key=lambda each: each.number)
        yield from itertools.zip_longest(unmatched, left)
