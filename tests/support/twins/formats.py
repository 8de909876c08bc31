"""The binary formats, whether or not the C code is loaded."""

from headwater_pipeline.compiled import is_compiled
from headwater_pipeline.kafka.wire.envelope import RECORD_BYTES
from headwater_pipeline.kafka.wire.lines import LinesFormat
from headwater_pipeline.kafka.wire.native.binary import BinaryFormat
from headwater_pipeline.kafka.wire.native.layouts import STORED_AS_COLUMNS
from tests.support.twins.event_blocks import ColumnRouter
from tests.support.twins.record_blocks import RecordBlocks


class TwinFormat(BinaryFormat):
    def event_router(self, outbox, topics):
        return ColumnRouter(outbox, topics)

    def table_blocks(self):
        return {kind: RecordBlocks(kind, RECORD_BYTES) for kind in STORED_AS_COLUMNS}


def format_for(compact):
    if not compact:
        return LinesFormat()
    return BinaryFormat() if is_compiled() else TwinFormat()
