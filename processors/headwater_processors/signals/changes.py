"""The recent changes of a project, to name the one that came just before a trouble."""

from msgspec import Struct, field

from headwater_schemas.times import iso

_KEPT = 100
# A window's end, or a bad run by chance, can put the onset a little before its change.
_ONSET_ERROR = 60.0
_JUST_BEFORE = 900.0
_JUST_BEFORE_RUNS = 12


class Change(Struct, gc=False):
    at: float
    # `version`, or the `what` of a change event.
    what: str
    # Each `kind:name` that it is a change of. Without any, it is of the whole project.
    scope: list[str]
    before: str
    after: str

    def _words(self) -> str:
        owner = "".join(f"{label.partition(':')[2]}'s " for label in self.scope[-1:]) or "the "
        values = f" from {self.before}" * bool(self.before) + f" to {self.after}" * bool(self.after)
        return f"{owner}{self.what} change{values} at {iso(self.at)[11:16]} UTC"

    def sentence(self) -> str:
        return f"It came after {self._words()}."

    def check(self) -> str:
        return f"Review that {self.what} change, and roll it back if it was not meant to do this."


class Changes(Struct, gc=False):
    recent: list[Change] = field(default_factory=list)

    def add(self, change: Change) -> None:
        """A change may be both announced and seen."""
        for known in self.recent[-10:]:
            if change.after and (known.what, known.after, known.scope[-1:]) == (
                change.what,
                change.after,
                change.scope[-1:],
            ):
                return
        self.recent = sorted([*self.recent[1 - _KEPT :], change], key=lambda each: each.at)

    def before(self, onset: float, scope: list[str], run_gap: float = 0.0) -> Change | None:
        """The latest that touches the scope, else one that was announced for any agent, as a deployer's is."""
        earliest = onset - max(_JUST_BEFORE, _JUST_BEFORE_RUNS * run_gap)
        near = [each for each in self.recent if earliest <= each.at <= onset + max(_ONSET_ERROR, 3 * run_gap)]
        own = [each for each in near if not each.scope or each.scope[-1] in scope]
        found = own or [each for each in near if each.what in ("deploy", "config")]
        return found[-1] if found else None
