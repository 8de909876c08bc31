"""The settings that Headwater gives Faust through its private parts still take effect."""

import asyncio

import pytest

from headwater_pipeline.engine.stage import TICK_SECONDS
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.stages.faust.app import create_app, shorten_fetches

pytestmark = pytest.mark.servers


def test_the_broker_may_hold_an_empty_fetch_for_less_than_a_tick(kafka, tmp_path):
    async def fetch_wait():
        app = create_app(KafkaConfig(kafka, "fetches"), 1, str(tmp_path))
        app.finalize()
        shorten_fetches(app)
        async with app.consumer._thread._create_consumer(loop=asyncio.get_running_loop()) as consumer:
            return consumer._fetcher._fetch_max_wait_ms / 1000

    assert asyncio.run(fetch_wait()) < TICK_SECONDS
