import gzip
import json
import random
from operator import attrgetter

import pytest

from headwater_pipeline.analysis import external_sort as sorting
from headwater_pipeline.files import UnreadableFile, read_events
from headwater_schemas.event import Event

EVENTS = [{"ts": 1802260800 + index, "agent": "rédacteur", "type": "step", "detail": "x" * 90} for index in range(3000)]
LINES = "\n".join(json.dumps(event, ensure_ascii=False) for event in EVENTS) + "\n"
SAVED = {
    "plain": LINES.encode(),
    "byte-order mark": LINES.encode("utf-8-sig"),
    "UTF-16": LINES.encode("utf-16"),
    "UTF-16 with no mark": LINES.encode("utf-16-be"),
    "CRLF": LINES.replace("\n", "\r\n").encode(),
    "CR": LINES.replace("\n", "\r").encode(),
    "blank lines": LINES.replace("\n", "\n \n").encode(),
    "array": json.dumps(EVENTS).encode(),
    "indented array": json.dumps(EVENTS, indent=2).encode("utf-16"),
    "gzip in two members": gzip.compress(LINES.encode()[:1001]) + gzip.compress(LINES.encode()[1001:]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(form, tmp_path):
    (tmp_path / "events").write_bytes(SAVED[form])
    blocks = list(read_events(tmp_path / "events"))
    assert [(event.ts, event.agent) for events, _ in blocks for event in events] == [
        (event["ts"], "rédacteur") for event in EVENTS
    ]
    assert not any(bad for _, bad in blocks)


def test_line_numbers_hold_across_blocks(tmp_path):
    (tmp_path / "events").write_bytes(SAVED["CRLF"] + b"junk\r\n")
    assert [each.line for _, bad in read_events(tmp_path / "events") for each in bad] == [3001]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(gzip.compress(LINES.encode())[:-200], "cut short"), (b"PK\x03\x04", "zip")],
    ids=["gzip", "zip"],
)
def test_an_unreadable_file_says_why(data, cause, tmp_path):
    (tmp_path / "events").write_bytes(data)
    with pytest.raises(UnreadableFile, match=cause):
        list(read_events(tmp_path / "events"))


@pytest.mark.parametrize("disorder", [0, 5, 10_000])
def test_sorting_through_disk_is_stable(disorder, monkeypatch):
    monkeypatch.setattr(sorting, "_IN_MEMORY", 64)
    rng = random.Random(disorder)
    events = [Event(ts=float(n // 3 + rng.randint(0, disorder)), agent=str(n), type="step") for n in range(1000)]
    sorter = sorting.Sorter(Event, attrgetter("ts"))
    sorter.extend(events)
    assert list(sorter.sorted()) == sorted(events, key=attrgetter("ts"))
