from headwater_pipeline.kafka.huge_pages import heap_stretches

MAPS = """\
10000000-10800000 rw-p 00000000 00:00 0          [heap]
20000000-20300000 rw-p 00000000 00:00 0
20300000-20500000 rw-p 00000000 00:00 0
30000000-30100000 rw-p 00000000 00:00 0
40000000-44000000 ---p 00000000 00:00 0
50000000-54000000 rw-p 00001000 fe:00 1234       /usr/lib/a name with spaces.so
60000000-60800000 rw-p 00000000 00:00 0          [stack]
"""


def test_only_large_writable_memory_of_no_file_is_advised():
    assert heap_stretches(MAPS) == [(0x10000000, 0x800000), (0x20000000, 0x500000)]
