import os

import pytest

import headwater
from headwater.core import safety, timers
from tests.support.model_server import ModelServer
from tests.support.sdk_events import EventFile, assert_fields_are_declared


@pytest.fixture
def events(tmp_path, monkeypatch, caplog):
    """Point the SDK at a new file. The SDK hides its own failures from its host, but not from a test."""
    for name in [name for name in os.environ if name.startswith("HEADWATER_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(safety, "_last_warned", {})
    file = EventFile(tmp_path)
    headwater.init(file=file.path)
    yield file
    timers.run_due()  # A failed call waits for a retry, and its run would end in a later test's file.
    headwater.init(exit_timeout=0)
    assert_fields_are_declared(file.written())
    assert not [record.message for record in caplog.get_records("call") if "was skipped" in record.message]


@pytest.fixture
def models():
    headwater.instrument()
    with ModelServer() as server:
        yield server
