"""When a checkpoint is due."""

from headwater_pipeline.engine.checkpoint_pace import CheckpointPace


def test_a_partition_that_is_behind_puts_its_checkpoint_off_but_not_for_long():
    pace = CheckpointPace(0)
    assert pace.due(3, changed=True)
    assert not pace.due(29, changed=True, behind=True)
    assert pace.due(30, changed=True, behind=True)
