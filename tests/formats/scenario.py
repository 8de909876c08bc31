"""What the stored-format fixtures hold: input that leaves state in every detector, and how it goes on."""

from collections import defaultdict

import orjson

from benchmarks.simulator import simulate
from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.alerts.notifier import Notifier
from headwater_pipeline.engine.stage import Stage
from headwater_pipeline.engine.topology import STAGES
from headwater_pipeline.kafka.broker.topics import EVENTS, RESULTS, STAGE_INPUTS, Topic
from headwater_pipeline.kafka.stages.partition import Announcing, Detecting, Notifying
from headwater_pipeline.kafka.stages.publisher import Publisher
from headwater_processors.processor import Placement
from headwater_schemas.decoding import decode_event
from tests.support.twins.formats import format_for

# Far ahead, so that no retention ever expires the fixtures' rows.
NOW = 4_070_000_000.0
RULES = {"checks": [{"agent": "clerk", "capability": "mail", "streak": {"failures": 2}, "heartbeat": {"every": "1m"}}]}
FAILURE = {"agent": "clerk", "capability": "mail", "type": "failed"}
CALL = {"agent": "clerk", "run_id": "open", "type": "tool_call", "tool": "t", "args_hash": "h", "status": "error"}


def events(at, *fields):
    decoded = [decode_event(orjson.dumps({"ts": at} | each)) for each in fields]
    for event in decoded:
        event.arrived = at
    return decoded


def history():
    runs = simulate("terse_prompt", seed=3, runs=140, project="default", start=NOW - 20_000).events
    return [*runs, FAILURE | {"event_id": "once"}, FAILURE, CALL, CALL, {"agent": "writer", "type": "start"}]


class Topics(defaultdict):
    """Stands in for the producer: each topic's records, as headers and value."""

    def __init__(self):
        super().__init__(list)

    def send(self, topic, partition, value, headers, key=None):
        self[topic].append((headers, value))


def publisher(topics, stage, compact=False):
    known = {name: Topic(name, 1, name) for name in (*STAGE_INPUTS.values(), EVENTS, RESULTS)}
    return Publisher(topics, known, work_for(stage).spec, 0, format_for(compact))


def work_for(stage):
    spec = {spec.name: spec for spec in STAGES}.get(stage)
    if stage == "incidents":
        return Announcing(Stage(spec, Placement()), Notifier(Destinations()))
    return Detecting(Stage(spec, Placement())) if spec else Notifying(Notifier(Destinations()))
