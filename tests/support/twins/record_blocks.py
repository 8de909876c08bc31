"""The twin of the C code that writes summaries and drift's values to blocks."""

from tests.support.twins.column_writers import Block, writers_of


class RecordBlocks:
    """A block ends with the record that takes it past `size` bytes."""

    def __init__(self, kind, size):
        self._writers, self._size, self._records = writers_of(kind), size, []

    def add(self, record):
        self._records.append(record)

    def take(self):
        blocks, records, self._records = [], self._records[::-1], []
        while records:
            block, columns = Block(), [make(name) for name, make in self._writers.items()]
            while records and not block.is_full(self._size):
                record = records.pop()
                for column in columns:
                    if (value := getattr(record, column.name)) is not None:
                        block.put(column, value)
                block.end_row()
            blocks.append(block.encode())
        return blocks
