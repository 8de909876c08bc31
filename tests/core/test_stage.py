import pytest

from headwater_pipeline.embedded.journal import Journal, Ticked
from headwater_pipeline.engine import deduplication as repeats
from headwater_pipeline.engine import stage
from headwater_pipeline.engine.checkpoint_format import pack_checkpoint, unpack_checkpoint
from headwater_pipeline.engine.topology import RUNS
from headwater_processors.processor import Placement
from headwater_processors.snapshots import SnapshotError
from headwater_schemas.event import Event


class Spy:
    def __init__(self, fails=False):
        self.seen, self.fails = [], fails

    def process(self, items):
        if self.fails:
            raise ZeroDivisionError
        self.seen += [item.arrived for item in items]

    def tick(self, now):
        self.seen.append(f"tick {now}")

    def drain(self):
        return []


def watched(on_error=None, **spies):
    built = stage.Stage(RUNS, Placement(), only=[], on_error=on_error)
    built._detectors = spies
    return built


def arriving(*times, **fields):
    return [Event(ts=1.0, agent="a", type="step", arrived=at, **fields) for at in times]


def test_items_wait_for_the_clock_and_come_in_order_of_arrival():
    spy = Spy()
    built = watched(spy=spy)
    built.offer(arriving(7, 2))
    built.offer(arriving(1, 5))
    for now in (5, 4, 9):
        built.advance(now)
    assert spy.seen == [1, 2, 5, "tick 5", 7, "tick 9"]


def test_what_waits_for_a_lagging_source_is_bounded(monkeypatch):
    monkeypatch.setattr(stage, "MAX_HELD", 4)
    spy = Spy()
    built = watched(spy=spy)
    built.offer(arriving(6, 5, 4, 3, 2, 1))
    built.advance(0)
    assert spy.seen == [1, 2, 3]


def test_a_detector_that_raises_is_reported_and_stops_no_other():
    failed, spy = [], Spy()
    built = watched(failed.append, broken=Spy(fails=True), spy=spy)
    built.offer(arriving(1))
    built.advance(2)
    assert (failed, spy.seen) == (["broken"], [1, "tick 2"])


def test_a_repeat_is_dropped_within_the_window_also_after_a_restore():
    seen = repeats.Repeats()
    assert len(seen.first_seen(arriving(1, 2, event_id="x") + arriving(3, event_id="x", project="other"))) == 2
    seen = repeats.Repeats(seen.state())
    assert seen.first_seen(arriving(repeats.WINDOW_SECONDS + 1, event_id="x")) == []
    assert len(seen.first_seen(arriving(3 * repeats.WINDOW_SECONDS, event_id="x"))) == 1


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda blob: blob[:-3], "damaged"),
        (lambda blob: blob[:4] + b"\x63" + blob[5:], "newer"),
        (lambda _: b"{}", "not a"),
    ],
)
def test_a_checkpoint_that_cannot_be_read_says_why(spoil, cause):
    with pytest.raises(SnapshotError, match=cause):
        unpack_checkpoint(spoil(pack_checkpoint([1, 2])), list[int])


def test_a_journal_cut_anywhere_gives_its_whole_entries_and_goes_on(tmp_path):
    journal = Journal(tmp_path)
    journal.start_segment()
    for now in (1.0, 2.0):
        journal.append(Ticked(now))
    journal.start_segment()
    journal.append(Ticked(3.0))
    journal.close()
    first = min(tmp_path.iterdir())
    whole = first.read_bytes()
    for cut in range(len(whole) // 2, len(whole)):
        first.write_bytes(whole[:cut])
        assert list(Journal(tmp_path).replay(0)) == [Ticked(1.0), Ticked(3.0)]
