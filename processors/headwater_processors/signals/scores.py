"""A fall in one score of one service. Scores come late and for some runs only, so they are kept by when each ran."""

from bisect import insort
from typing import NamedTuple

from msgspec import Struct, field

from headwater_processors.signals.measures import divergence
from headwater_schemas.activity import Grade

# Every point in time is tried as the onset, but a known change is one guess, which needs less evidence.
_ENOUGH, _ENOUGH_AT_A_CHANGE = 13.0, 7.0
_RECOVERED = 8.0
_LEAST_FALL = 0.1
_LEAST_BEFORE, _LEAST_AFTER = 20, 5
_LASTING = 60.0
_MOSTLY = 0.6
_MAX_GRADES = 500
_KEPT_SECONDS = 14 * 86_400.0
_UNUSED_SECONDS = 300.0


class Sum(NamedTuple):
    scores: int = 0
    total: float = 0.0
    squares: float = 0.0

    def plus(self, grade: Grade) -> "Sum":
        return Sum(self.scores + grade.count, self.total + grade.total, self.squares + grade.squares)

    def minus(self, other: "Sum") -> "Sum":
        return Sum(self.scores - other.scores, self.total - other.total, self.squares - other.squares)

    @property
    def mean(self) -> float:
        return min(1.0, max(0.0, self.total / self.scores)) if self.scores else 0.0


class Fall(Struct, gc=False):
    onset: float
    # Empty if it is in the runs of every version.
    version: str
    usual: float
    told_at: float = 0.0

    def holds(self, grade: Grade) -> bool:
        return grade.version == self.version if self.version else grade.ran_at >= self.onset


class Scores(Struct, gc=False):
    grades: list[Grade] = field(default_factory=list)
    fall: Fall | None = None
    # The last fall and its end, so that its late scores do not become the usual.
    past: tuple[Fall, float] | None = None
    judged_at: float = 0.0
    has_news: bool = False

    def add(self, grade: Grade) -> None:
        if self.past and self.past[0].holds(grade) and grade.ran_at < self.past[1]:
            return
        insort(self.grades, grade, key=lambda each: each.ran_at)
        if len(self.grades) > _MAX_GRADES:
            self._make_room()

    def find_fall(self, change_times: list[float]) -> Fall | None:
        grades, whole = self.grades, sum_of(self.grades)
        found: list[tuple[float, Fall]] = []
        after, newest = Sum(), grades[-1].ran_at if grades else 0.0
        for place in range(len(grades) - 1, 0, -1):
            grade = grades[place]
            after = after.plus(grade)
            if newest - grade.ran_at < _LASTING or after.mean >= whole.mean - 0.01:
                continue
            is_change = any(grades[place - 1].ran_at < at <= grade.ran_at for at in change_times)
            if is_change or grade.total < whole.mean * grade.count:
                evidence = _evidence(whole.minus(after), after) - (_ENOUGH_AT_A_CHANGE if is_change else _ENOUGH)
                if evidence >= 0:
                    found.append((evidence, Fall(grade.ran_at, "", whole.minus(after).mean)))
        for version in dict.fromkeys(grade.version for grade in grades[-30:]):
            own = [grade for grade in grades if grade.version == version]
            if version and own[0] is not grades[0] and own[-1].ran_at - own[0].ran_at >= _LASTING:
                others = whole.minus(sum_of(own))
                # It is the nearer cause, so it wins a tie with the time at which it came.
                if (evidence := _evidence(others, sum_of(own)) - _ENOUGH_AT_A_CHANGE) >= 0:
                    found.append((1.2 * evidence + 3.0, Fall(own[0].ran_at, version, others.mean)))
        return self._of_new_version(max(found, key=lambda each: each[0])[1]) if found else None

    def fallen(self, fall: Fall) -> list[Grade]:
        return [grade for grade in self.grades if fall.holds(grade)]

    def ending(self, fall: Fall) -> tuple[float, str] | None:
        """Since when it has been over, and why."""
        fallen = self.fallen(fall)
        if not fallen:
            return self.grades[-1].ran_at, "It is no longer in use."
        later = sum_of([grade for grade in self.grades if grade.ran_at > fallen[-1].ran_at])
        if later.scores >= _LEAST_BEFORE and self.grades[-1].ran_at - fallen[-1].ran_at >= _UNUSED_SECONDS:
            return self.grades[-1].ran_at, "That version is no longer in use."
        whole, latest = sum_of(fallen), Sum()
        for grade in reversed(fallen):
            latest = latest.plus(grade)
            if latest.mean >= fall.usual - _LEAST_FALL / 2 and latest.scores >= 2 * _LEAST_AFTER:
                earlier = whole.minus(latest)
                if earlier.scores and _contrast(latest, earlier) >= _RECOVERED:
                    return grade.ran_at, "It is back to its usual."
        is_usual = whole.scores >= 5 * _LEAST_BEFORE and whole.mean >= fall.usual - _LEAST_FALL / 2
        return (fall.onset, "It is back to its usual.") if is_usual else None

    def close(self, fall: Fall, ended: float) -> None:
        self.grades = [grade for grade in self.grades if not (fall.holds(grade) and grade.ran_at < ended)]
        self.fall, self.past = None, (fall, ended)

    def accept(self, fall: Fall) -> None:
        self.grades, self.fall = self.fallen(fall), None

    def _of_new_version(self, fall: Fall) -> Fall:
        """A bad score or two from just before a release can make a time fit better than the release does."""
        fallen = self.fallen(fall)
        version = fallen[-1].version
        own = [grade for grade in self.grades if grade.version == version]
        is_new = bool(version) and own[0].ran_at >= fall.onset
        if is_new and sum_of(own).scores >= _MOSTLY * sum_of(fallen).scores:
            return Fall(own[0].ran_at, version, fall.usual)
        return fall

    def _make_room(self) -> None:
        """Join neighbours in the older half, the fewest scores first, and never across a version or an onset."""
        grades = self.grades
        if grades[-1].ran_at - grades[1].ran_at > _KEPT_SECONDS and self.fall is None:
            del grades[0]
            return
        best: tuple[int, int, int] | None = None
        latest: dict[tuple[str, bool], int] = {}
        for place, grade in enumerate(grades[: len(grades) - 50]):
            side = grade.version, self.fall is not None and self.fall.holds(grade)
            if side in latest and (best is None or grades[latest[side]].count + grade.count < best[0]):
                best = grades[latest[side]].count + grade.count, latest[side], place
            latest[side] = place
        if best is None:
            del grades[0]
            return
        kept, joined = grades[best[1]], grades.pop(best[2])
        kept.count, kept.total, kept.squares = Sum(kept.count, kept.total, kept.squares).plus(joined)


def sum_of(grades: list[Grade]) -> Sum:
    return Sum(
        sum(each.count for each in grades), sum(each.total for each in grades), sum(each.squares for each in grades)
    )


def _evidence(before: Sum, after: Sum) -> float:
    if before.scores < _LEAST_BEFORE or after.scores < _LEAST_AFTER or before.mean - after.mean < _LEAST_FALL:
        return 0.0
    return _contrast(before, after)


def _contrast(one: Sum, other: Sum) -> float:
    """As for two coins, but scores between 0 and 1 vary less than a coin does, and so say more."""
    both = Sum(one.scores + other.scores, one.total + other.total, one.squares + other.squares)
    variance = both.squares / both.scores - both.mean**2
    dispersion = max(0.1, variance / max(1e-9, both.mean * (1 - both.mean)))
    return (
        one.scores * divergence(one.mean, both.mean) + other.scores * divergence(other.mean, both.mean)
    ) / dispersion
