"""What the pipeline is measured against. Each prints its CPU seconds from the first record to the last.

python benchmarks/peers.py floor|faust|quix HOST:PORT TOPIC COUNT PARTITIONS
"""

import os
import secrets
import sys
import tempfile
import time

import orjson


class Meter:
    def __init__(self, count: int) -> None:
        self.left, self.began = count, 0.0

    def passed(self, records: int = 1) -> None:
        if not self.began:
            print("begun", flush=True)
            self.began = time.process_time()
        self.left -= records
        if self.left <= 0:
            print(time.process_time() - self.began, flush=True)
            os._exit(0)


def floor(kafka: str, topic: str, meter: Meter, partitions: int) -> None:
    from confluent_kafka import Consumer

    settings = {"group.id": secrets.token_hex(4), "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 50}
    consumer = Consumer({"bootstrap.servers": kafka} | settings)
    consumer.subscribe([topic])
    while True:
        if messages := consumer.consume(2000, 0.1):
            meter.passed(0)
            for message in messages:
                orjson.loads(message.value())
            meter.passed(len(messages))


def faust(kafka: str, topic: str, meter: Meter, partitions: int) -> None:
    import asyncio

    import faust

    async def main() -> None:
        options = {"web_enabled": False, "topic_partitions": partitions, "topic_disable_leader": True}
        app = faust.App(
            f"plain{secrets.token_hex(4)}", broker=f"kafka://{kafka}", datadir=tempfile.mkdtemp(), **options
        )
        counts = app.Table("counts", default=int)

        @app.agent(app.topic(topic, value_serializer="raw"))
        async def count(stream: faust.Stream) -> None:
            async for value in stream:
                counts[orjson.loads(value)["agent"]] += 1
                meter.passed()

        app.finalize()
        await app.start()
        await asyncio.Future()

    asyncio.run(main())


def quix(kafka: str, topic: str, meter: Meter, partitions: int) -> None:
    from quixstreams import Application, State

    def count(event: dict, state: State) -> None:
        state.set(event["agent"], state.get(event["agent"], 0) + 1)
        meter.passed()

    options = {"auto_offset_reset": "earliest", "state_dir": tempfile.mkdtemp(), "loglevel": "ERROR"}
    app = Application(kafka, consumer_group=secrets.token_hex(4), **options)
    app.dataframe(app.topic(topic)).update(count, stateful=True)
    app.run()


if __name__ == "__main__":
    name, address, source, total, partition_count = sys.argv[1:]
    {"floor": floor, "faust": faust, "quix": quix}[name](address, source, Meter(int(total)), int(partition_count))
