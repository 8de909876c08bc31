"""Records that go through Faust together come out as they went in."""

import pytest
from aiokafka import ConsumerRecord

from headwater_pipeline.kafka.stages.faust.bundles import bundled, unbundled


@pytest.mark.parametrize(("count", "bundles"), [(0, 0), (1, 1), (128, 1), (300, 3)])
def test_every_record_comes_out_once_and_in_order(count, bundles):
    records = [
        ConsumerRecord("t", 0, at, 0, 0, None, b"%d" % at if at % 3 else None, None, 0, 0, ()) for at in range(count)
    ]
    carriers = bundled(records)
    assert len(carriers) == bundles
    assert [record for carrier in carriers for record in unbundled(carrier)] == records
    assert [each for record in records for each in unbundled(record)] == records


def test_a_large_record_ends_its_bundle():
    sizes = (10, 500_000, 500_000, 0, 10)
    records = [ConsumerRecord("t", 0, at, 0, 0, None, bytes(size), None, 0, 0, ()) for at, size in enumerate(sizes)]
    assert [len(unbundled(carrier)) for carrier in bundled(records)] == [2, 1, 2]
