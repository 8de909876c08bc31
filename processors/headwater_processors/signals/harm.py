"""Who a rise has hurt, and with what errors, added up as it goes on."""

from msgspec import Struct, field

from headwater_schemas.activity import Counts
from headwater_schemas.incident import Hurt

_MAX_LABELS = 200
_MAX_USERS = 500
_MAX_ERRORS = 20
_EXAMPLE_RUNS = 3
_LISTED = 10


class Harm(Struct, omit_defaults=True, gc=False):
    # Each bad run once, though it may have been bad in several cells.
    runs: float = 0.0
    failed_runs: int = 0
    refused: int = 0
    # How much of the harm fell on each `kind:name`.
    total: float = 0.0
    labels: dict[str, float] = field(default_factory=dict)
    users: dict[str, int] = field(default_factory=dict)
    errors: dict[str, int] = field(default_factory=dict)
    example_runs: list[str] = field(default_factory=list)

    def add_bad_runs(self, counts: Counts, what: str, bad: float, labels: list[str]) -> None:
        examples = [each for each in counts.examples or () if each.what == what]
        self.runs += bad * sum(each.is_first for each in examples) / len(examples) if examples else bad
        if what == "failed":
            self.refused += counts.refused
        for example in examples:
            _count(self.users, example.user_id, _MAX_USERS)
            _count(self.errors, example.error, _MAX_ERRORS)
            self.add_example(example.run_id)
        self.add(bad, labels)

    def add(self, amount: float, labels: list[str]) -> None:
        self.total += amount
        for label in labels:
            if label in self.labels or len(self.labels) < _MAX_LABELS:
                self.labels[label] = self.labels.get(label, 0.0) + amount

    def add_example(self, run_id: str) -> None:
        if run_id and run_id not in self.example_runs:
            self.example_runs = [*self.example_runs[1 - _EXAMPLE_RUNS :], run_id]

    def scope(self) -> list[str]:
        """The labels that bore a part of it that is worth naming, the worst hit first."""
        borne = sorted(self.labels.items(), key=lambda each: -each[1])
        return [label for label, amount in borne if amount >= 0.04 * self.total]

    def names(self, kind: str) -> list[str]:
        return [label.partition(":")[2] for label in self.scope() if label.startswith(f"{kind}:")][:_LISTED]

    def error(self) -> str | None:
        return max(self.errors, key=self.errors.__getitem__, default=None)

    def only_user(self) -> str | None:
        """One user who bore nearly all of it."""
        user = max(self.users, key=self.users.__getitem__, default=None)
        return user if user and self.users[user] >= 0.8 * self.total else None

    def hurt(self) -> Hurt:
        return Hurt(round(self.runs), len(self.users), self.names("service"), self.names("agent"), self.names("tenant"))


def _count(counts: dict[str, int], name: str, most: int) -> None:
    if name and (name in counts or len(counts) < most):
        counts[name] = counts.get(name, 0) + 1
