"""Choose the recorded decision that answers a call, and keep account of those used."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from headwater.replaying.format.calls import Call
from headwater.replaying.format.matching import Masker, difference, fingerprint, same_but_for_secrets
from headwater.replaying.format.recordings import Decision, Recording
from headwater.replaying.format.redaction import Redactor, Rules


@dataclass(frozen=True)
class Divergence:
    """A call that differed from the recording after a cut. `decision` is the number that answered it, if any did."""

    decision: int | None
    summary: str
    diff: str = ""

    def __str__(self) -> str:
        return f"{self.summary}\n{self.diff}".strip()


class Question:
    """A call's input in the forms in which it is compared."""

    def __init__(self, call: Call, masker: Masker, redactor: Redactor) -> None:
        self.call = call
        self.raw = masker.comparable(call.input, call.is_http)
        self.redacted = masker.comparable(redactor.redact(call.input), call.is_http)
        self.fingerprint = fingerprint(self.redacted)


class Ledger:
    """Not safe for threads: the session holds a lock."""

    def __init__(self, recording: Recording, ignore: Rules) -> None:
        self.redactor = Redactor()
        self._masker = Masker(ignore)
        self._decisions = recording.decisions
        self._inputs = {each.number: self._masker.comparable(each.input, each.is_http) for each in self._decisions}
        self._fingerprints = {number: fingerprint(data) for number, data in self._inputs.items()}
        self._waiting = {each.number: each for each in self._decisions}
        self._displaced: dict[int, Decision] = {}  # A cut took their place, so their own answers are still to be had.
        self.reached: set[int] = set()

    def question(self, call: Call) -> Question:
        return Question(call, self._masker, self.redactor)

    def unused(self) -> list[Decision]:
        return [each for each in self._waiting.values() if each.number not in self.reached]

    def is_waiting(self, decision: Decision) -> bool:
        return decision.number in self._waiting

    def same_input(self, question: Question) -> Decision | None:
        """The earliest with this agent, name and input. Failing that, one that a cut displaced, as for a retry."""
        call = question.call
        tests: tuple[Callable[[int], bool], ...] = (
            lambda number: self._fingerprints[number] == question.fingerprint,
            lambda number: (
                same_but_for_secrets(self._inputs[number], question.redacted)
                or same_but_for_secrets(self._inputs[number], question.raw)
            ),
        )
        for pool in (self._waiting, self._displaced):
            namesakes = [each for each in pool.values() if each.agent == call.agent and _is_namesake(each, call)]
            for test in tests:
                if found := next((each for each in namesakes if test(each.number)), None):
                    return found
        return None

    def by_position(self, call: Call) -> Decision | None:
        """The next one that could answer. Any model can answer for another, but no tool for another."""
        able = [
            each
            for each in self._waiting.values()
            if _is_namesake(each, call) or (call.kind == each.kind == "model" and call.via == each.via)
        ]
        # A decision inside a tool that has not been called is not next, and nor is one that the run has left behind.
        newest = max(self.reached, default=0)
        ranked = sorted(
            able,
            key=lambda each: (
                each.parent in self._waiting,
                each.agent != call.agent,
                each.agent != call.agent and each.number < newest,
            ),
        )
        displaced = (each for each in self._displaced.values() if _is_namesake(each, call))
        return ranked[0] if ranked else next(displaced, None)

    def nearest(self, question: Question) -> Decision | None:
        """What the call was most likely meant to be, among parallel calls too."""
        call = question.call
        namesakes = [each for each in self._waiting.values() if each.agent == call.agent and _is_namesake(each, call)]
        if call.kind == "tool" and namesakes:
            return min(namesakes[:20], key=lambda each: self._diff(each, question).count("\n+"))
        return self.by_position(call) or next(iter(self.unused()), None)

    def take(self, decision: Decision, *, runs: bool = False, displaced: bool = False) -> None:
        """Unless its own code runs, the decisions inside it are accounted for as well."""
        self.reached.add(decision.number)
        self._displaced.pop(decision.number, None)
        if self._waiting.pop(decision.number, None) and displaced:
            self._displaced[decision.number] = decision
        if not runs:
            for each in self.inside({decision.number}):
                self._waiting.pop(each.number, None)

    def inside(self, numbers: Container[int]) -> list[Decision]:
        found: dict[int, Decision] = {}
        for each in self._decisions:
            if each.parent is not None and (each.parent in numbers or each.parent in found):
                found[each.number] = each
        return list(found.values())

    def divergence(self, decision: Decision, question: Question) -> Divergence:
        call = question.call
        if decision.agent == call.agent and _is_namesake(decision, call):
            summary = f"the input of {decision} changed"
        else:
            summary = f"{call} was called in place of {decision}"
        return Divergence(decision.number, summary, self._diff(decision, question))

    def _diff(self, decision: Decision, question: Question) -> str:
        recorded: Any = self.redactor.redact(self._inputs[decision.number])
        return difference(recorded, question.redacted)


def _is_namesake(decision: Decision, call: Call) -> bool:
    return (decision.kind, decision.name, decision.via) == (call.kind, call.name, call.via)
