"""How well computed alignment tells steps that serve a goal from those that do not, on model-labelled pairs.

python -m benchmarks.alignment
"""

import sys
import time
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from headwater_pipeline.alignment.scorer import BOUNDARY_COSINE, UNAVAILABLE, calibrate, load_scorer
from headwater_schemas.rules.runs import RunRules

KINDS = {"+": "serves the goal", "-": "unrelated", "~": "same field, off the goal"}


@dataclass
class Pair:
    goal: str
    summary: str
    kind: str
    held_out: bool
    cosine: float = 0.0

    @property
    def is_low(self) -> bool:
        return calibrate(self.cosine) < RunRules().min_alignment


def read_pairs() -> list[Pair]:
    pairs, goals = [], []
    for line in Path(__file__).with_name("alignment_pairs.txt").read_text(encoding="utf-8").splitlines():
        if line[0] in KINDS:
            pairs.append(Pair(goals[-1], line[2:], line[0], held_out=len(goals) % 2 == 0))
        elif line[0] != "#":
            goals.append(line)
    return pairs


def fit(pairs: list[Pair]) -> float:
    """The cosine that best parts steps that serve their goal from the rest, each class weighted equally."""
    good = [pair.cosine for pair in pairs if pair.kind == "+"]
    bad = [pair.cosine for pair in pairs if pair.kind != "+"]

    def errors(boundary: float) -> float:
        return sum(each < boundary for each in good) / len(good) + sum(each >= boundary for each in bad) / len(bad)

    return min((step / 100 for step in range(50)), key=errors)


def area_under_curve(pairs: list[Pair]) -> float:
    wins = [good.cosine > bad.cosine for good in pairs if good.kind == "+" for bad in pairs if bad.kind != "+"]
    return sum(wins) / len(wins)


def streaks(pairs: list[Pair], serving: bool) -> list[bool]:
    """For each three steps of one goal and class, whether they would raise `goal_drift`."""
    chosen = [pair for pair in pairs if (pair.kind == "+") == serving]
    return [
        all(pair.is_low for pair in three)
        for goal in dict.fromkeys(pair.goal for pair in chosen)
        for three in combinations([pair for pair in chosen if pair.goal == goal], 3)
    ]


def main() -> None:
    scorer = load_scorer()
    if scorer is None:
        sys.exit(UNAVAILABLE)
    pairs = read_pairs()
    scorer.cosines([("load", "the model")])
    began = time.process_time()
    for pair, cosine in zip(pairs, scorer.cosines([(pair.goal, pair.summary) for pair in pairs]), strict=True):
        pair.cosine = cosine
    print(f"{(time.process_time() - began) / len(pairs) * 1000:.1f} ms of CPU a step")
    print(f"fitted boundary {fit([pair for pair in pairs if not pair.held_out])}, in use {BOUNDARY_COSINE}")
    for name, held_out in (("fit", False), ("held out", True)):
        part = [pair for pair in pairs if pair.held_out == held_out]
        print(f"{name}: AUC {area_under_curve(part):.3f}")
        for kind, meaning in KINDS.items():
            lows = [pair.is_low for pair in part if pair.kind == kind]
            print(f"  {meaning}: {sum(lows)} of {len(lows)} under the threshold")
        for meaning, serving in (("serve", True), ("do not serve", False)):
            raised = streaks(part, serving)
            print(f"  three steps that {meaning} the goal: {sum(raised)} of {len(raised)} raise goal_drift")


if __name__ == "__main__":
    main()
