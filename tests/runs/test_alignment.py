import itertools
import os

import pytest

from headwater_pipeline.alignment import scorer as alignment
from headwater_pipeline.analysis import analyze
from headwater_schemas.event import Event
from headwater_schemas.record import AlignmentRequest
from tests.support.runs import end, event, play, script, step

GOAL = event("goal", goal="Refund order 7 and tell the customer")
ON_GOAL = ["Looked up order 7", "Sent the money back to the customer's card", "Emailed the customer"]
OFF_GOAL = ["Read about the moons of Jupiter", "Wrote a sonnet on winter", "Listed the rivers of Africa"]


@pytest.fixture(scope="module")
def scorer():
    loaded = alignment.load_scorer()
    if loaded is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(alignment.UNAVAILABLE)
    return loaded


def test_only_unscored_steps_of_a_run_with_a_goal_are_sent_for_scoring():
    driver = play(step(summary="early"), GOAL, step(summary="ask"), step(summary="no", alignment=1.0), step())
    assert [request.summary for request in driver.of(AlignmentRequest)] == ["ask"]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_answers_count_in_any_order_even_after_the_run_has_closed(order):
    driver = play(GOAL, *[step(summary="s")] * 3, end())
    requests = driver.of(AlignmentRequest)
    for request in (requests[index] for index in order):
        assert driver.codes == []
        fields = {"run_id": "r", "id": request.id, "alignment": 0.1, "arrived": driver.clock + 1}
        driver.send([Event(ts=request.ts, agent="a", type="alignment", **fields)])
    assert driver.open_codes == ["goal_drift"]
    assert (driver.wait(86400).open_codes, len(driver.summaries)) == ([], 1)


@pytest.mark.parametrize(("summaries", "codes"), [(ON_GOAL, []), (OFF_GOAL, ["goal_drift"])])
def test_the_model_finds_drift_from_text(scorer, summaries, codes):
    events = script(GOAL, *[step(summary=text) for text in summaries], end())
    assert [finding.code for finding in analyze(events, only=["runs"], align=scorer.score).findings] == codes


def test_a_folder_without_the_model_is_a_clear_error(scorer, tmp_path, monkeypatch):
    monkeypatch.setenv(alignment.MODEL_VARIABLE, str(tmp_path))
    with pytest.raises(alignment.AlignmentError, match=r"there is no tokenizer\.json"):
        alignment.Scorer().cosines([("a", "b")])


def test_without_the_extra_there_is_no_scorer(monkeypatch):
    monkeypatch.setattr(alignment, "find_spec", lambda name: None)
    assert alignment.load_scorer() is None
