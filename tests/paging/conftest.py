import asyncio

import pytest

from tests.support.monitoring import Receiver


@pytest.fixture
def loop():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def chat():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def api():
    """Records what the notifier asks of Alertmanager. test_alertmanager.py uses the real one."""
    with Receiver() as receiver:
        yield receiver
