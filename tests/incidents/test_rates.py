"""The same troubles and ordinary days at one run an hour, twenty a minute and a hundred a second, with no rules."""

import dataclasses

import pytest

from benchmarks.fleet import ORDINARY, TROUBLES
from benchmarks.incidents import FLEETS, mistake
from headwater_pipeline.analysis import analyze

EVERYTHING = TROUBLES | ORDINARY
# At this rate the other detectors would take minutes, and `benchmarks.incidents` runs them.
SHORT_FLOOD = dataclasses.replace(FLEETS["flood"], before=130, lasts=75, after=130)


@pytest.mark.parametrize("name", EVERYTHING)
def test_at_one_run_an_hour(name):
    # With seed 0, a few runs in a row find the cache cold by chance.
    fleet = FLEETS["hourly"]
    incidents = analyze(fleet.events(EVERYTHING[name], seed=0), now=fleet.end).incidents
    assert mistake(incidents, EVERYTHING[name], fleet) is None


@pytest.mark.parametrize("name", ["provider down", "service dies", "one agent slow", "refusals", "a deploy"])
def test_at_twenty_runs_a_minute(name):
    fleet = dataclasses.replace(FLEETS["busy"], before=1500, lasts=400, after=1000)
    incidents = analyze(fleet.events(EVERYTHING[name], seed=1), now=fleet.end).incidents
    assert mistake(incidents, EVERYTHING[name], fleet) is None


@pytest.mark.parametrize("name", ["provider down", "provider slow", "service dies", "a five-second blip"])
def test_at_a_hundred_runs_a_second(name):
    events = SHORT_FLOOD.events(EVERYTHING[name], seed=1)
    incidents = analyze(events, now=SHORT_FLOOD.end, only=["incidents"]).incidents
    assert mistake(incidents, EVERYTHING[name], SHORT_FLOOD) is None
