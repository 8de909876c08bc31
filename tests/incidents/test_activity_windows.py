"""Calls are summed for seconds at a time, whatever the rate, in records of a bounded size."""

from headwater_processors.activity import ActivityProcessor
from headwater_processors.activity.windows import MAX_ROWS
from headwater_processors.processor import Placement
from headwater_schemas.event import Event

START = 1_800_000_000.0


def activity_of(projects, users, restart=False):
    processor, outputs = ActivityProcessor(Placement()), []
    for number in range(projects * users):
        at, labels = START + 0.1 + number / 1000, {"project": f"p{number % projects}", "user_id": f"u{number}"}
        processor.process(
            [Event(ts=at, arrived=at, agent="a", type="llm_call", run_id=f"r{number}", cost_usd=1.0, **labels)]
        )
        outputs += processor.drain()
        if restart and number % 97 == 0:
            snapshot, processor = processor.snapshot(), ActivityProcessor(Placement())
            processor.restore(snapshot)
    processor.tick(START + 5)
    return outputs + processor.drain()


def test_one_projects_rows_do_not_cut_anothers_window_short():
    assert [len(each.spend) for each in activity_of(projects=8, users=200)] == [200] * 8


def test_a_full_window_is_sent_early_at_the_same_event_after_a_restart():
    outputs = activity_of(projects=1, users=1000)
    assert max(len(each.spend) + len(each.counts) + len(each.pulses) for each in outputs) == MAX_ROWS
    assert sum(spend.usd for each in outputs for spend in each.spend) == 1000
    assert activity_of(projects=1, users=1000, restart=True) == outputs
