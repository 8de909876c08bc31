"""Build a block. Each column is filled as rows come, and a row that gives it nothing gets its empty value."""

import math
from typing import Any, Final

import msgspec
from librt.strings import BytesWriter, write_f64_le, write_i64_le, write_u16_le
from mypy_extensions import i64

from headwater_pipeline.kafka.wire.envelope import MAX_ROWS
from headwater_pipeline.kafka.wire.native.layouts import layout_of

_DICTIONARY_VERSION: Final = 1
# Two-byte places, and a dictionary that is whole in this block.
_DICTIONARY_FLAGS: Final = 0x601
_to_json: Final = msgspec.json.Encoder().encode


def _write_size(out: BytesWriter, size: int) -> None:
    while size > 127:
        out.append(size & 127 | 128)
        size >>= 7
    out.append(size)


def _write_bytes(out: BytesWriter, data: bytes) -> int:
    _write_size(out, len(data))
    out.write(data)
    return len(data) + 1


class Column:
    def __init__(self, name: str, kind: str) -> None:
        self.name, self.kind = name, kind
        self.is_nested = False
        self.rows = 0
        self.data = BytesWriter()

    def put(self, value: Any) -> int:
        """Add the next row's value. Returns the bytes that it takes beyond an empty one."""
        raise NotImplementedError

    def put_empty(self) -> None:
        self.data.append(0)

    def write(self, out: BytesWriter) -> None:
        out.write(self.data.getvalue())

    def fill(self, rows: int) -> None:
        while self.rows < rows:
            self.put_empty()
            self.rows += 1


class Texts(Column):
    def __init__(self, name: str) -> None:
        super().__init__(name, "String")

    def put(self, value: Any) -> int:
        text: str = value
        return _write_bytes(self.data, text.encode())


class Json(Column):
    def __init__(self, name: str) -> None:
        super().__init__(name, "String")

    def put(self, value: Any) -> int:
        return _write_bytes(self.data, _to_json(value))


class Names(Column):
    """Text that repeats, written once."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "LowCardinality(String)")
        self._places = {"": 0}
        self._last, self._last_place = "", 0

    def put(self, value: Any) -> int:
        name: str = value
        size = 0
        if name != self._last:
            place = self._places.get(name)
            if place is None:
                place = self._places[name] = len(self._places)
                size = len(name.encode()) + 1
            self._last, self._last_place = name, place
        write_u16_le(self.data, self._last_place)
        return size

    def put_empty(self) -> None:
        write_u16_le(self.data, 0)

    def write(self, out: BytesWriter) -> None:
        for number in (_DICTIONARY_VERSION, _DICTIONARY_FLAGS, len(self._places)):
            write_i64_le(out, number)
        for name in self._places:
            _write_bytes(out, name.encode())
        write_i64_le(out, self.rows)
        out.write(self.data.getvalue())


class Hashes(Column):
    def __init__(self, name: str) -> None:
        super().__init__(name, "FixedString(8)")

    def put(self, value: Any) -> int:
        digest: bytes = value
        self.data.write(digest)
        return 0

    def put_empty(self) -> None:
        write_i64_le(self.data, 0)


class Numbers(Column):
    """Eight bytes a row. Until a row is empty, the column is not Nullable."""

    def __init__(self, name: str, kind: str) -> None:
        super().__init__(name, kind)
        self._nulls: BytesWriter | None = None

    def put_empty(self) -> None:
        if self._nulls is None:
            self._nulls, self.kind = BytesWriter(), f"Nullable({self.kind})"
        self._mark_given(self._nulls)
        self._nulls.append(1)
        write_i64_le(self.data, 0)

    def write(self, out: BytesWriter) -> None:
        if self._nulls is not None:
            self._mark_given(self._nulls)
            out.write(self._nulls.getvalue())
        out.write(self.data.getvalue())

    def _mark_given(self, nulls: BytesWriter) -> None:
        while len(nulls) < self.rows:
            nulls.append(0)


class Floats(Numbers):
    def __init__(self, name: str) -> None:
        super().__init__(name, "Float64")

    def put(self, value: Any) -> int:
        number: float = value
        write_f64_le(self.data, number)
        return 0


class Counts(Numbers):
    """Whole numbers from 0, and truth values."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "UInt64")

    def put(self, value: Any) -> int:
        count: int = value
        write_i64_le(self.data, count)
        return 0


class Times(Numbers):
    def __init__(self, name: str) -> None:
        super().__init__(name, "DateTime64(6, 'UTC')")

    def put(self, value: Any) -> int:
        seconds: float = value
        # The fraction goes apart, so that the product does not round.
        whole = i64(math.floor(seconds))
        nearest = whole * 1_000_000 + i64(math.floor((seconds - float(whole)) * 1e6 + 0.5))
        # ClickHouse cuts off the extra digits of a time in JSON, and a row must get the same key either way.
        write_i64_le(self.data, nearest - 1 if float(nearest) / 1e6 > seconds else nearest)
        return 0


class Nested(Column):
    """Several items a row. `data` has the number of items up to each row's end."""

    def __init__(self, name: str, kind: str) -> None:
        super().__init__(name, kind)
        self.is_nested = True
        self.count = 0
        self.items = BytesWriter()

    def put_empty(self) -> None:
        write_i64_le(self.data, self.count)

    def end_row(self, items: int) -> None:
        self.count += items
        write_i64_le(self.data, self.count)

    def write(self, out: BytesWriter) -> None:
        out.write(self.data.getvalue())
        out.write(self.items.getvalue())


class TextLists(Nested):
    def __init__(self, name: str) -> None:
        super().__init__(name, "Array(String)")

    def put(self, value: Any) -> int:
        texts: list[str] = value
        self.end_row(len(texts))
        size = 0
        for text in texts:
            size += _write_bytes(self.items, text.encode())
        return size


class CountLists(Nested):
    def __init__(self, name: str) -> None:
        super().__init__(name, "Array(UInt64)")

    def put(self, value: Any) -> int:
        counts: list[int] = value
        self.end_row(len(counts))
        for count in counts:
            write_i64_le(self.items, count)
        return 8 * len(counts)


class TextMaps(Nested):
    def __init__(self, name: str) -> None:
        super().__init__(name, "Map(String, String)")
        self._values = BytesWriter()

    def put(self, value: Any) -> int:
        texts: dict[str, str] = value
        self.end_row(len(texts))
        size = 0
        for key, text in texts.items():
            size += _write_bytes(self.items, key.encode()) + _write_bytes(self._values, text.encode())
        return size

    def write(self, out: BytesWriter) -> None:
        super().write(out)
        out.write(self._values.getvalue())


class FigureMaps(Nested):
    def __init__(self, name: str) -> None:
        super().__init__(name, "Map(String, Array(Nullable(Float64)))")
        self._ends, self._nulls, self._values = BytesWriter(), BytesWriter(), BytesWriter()

    def put(self, value: Any) -> int:
        figures: dict[str, list[float | None]] = value
        self.end_row(len(figures))
        size = 0
        for key, row in figures.items():
            size += _write_bytes(self.items, key.encode()) + 8 + 9 * len(row)
            for figure in row:
                self._nulls.append(1 if figure is None else 0)
                write_f64_le(self._values, 0.0 if figure is None else figure)
            write_i64_le(self._ends, len(self._nulls))
        return size

    def write(self, out: BytesWriter) -> None:
        super().write(out)
        for part in (self._ends, self._nulls, self._values):
            out.write(part.getvalue())


class Block:
    """Give each row's values with `put`, then call `end_row`. It holds only the columns that were given any."""

    def __init__(self) -> None:
        self.rows = 0
        self._columns: list[Column] = []
        self._varying_bytes = 0

    def put(self, column: Column, value: object) -> None:
        if not column.rows:
            self._columns.append(column)
        if column.rows < self.rows:
            column.fill(self.rows)
        self._varying_bytes += column.put(value)
        column.rows += 1

    def end_row(self) -> None:
        self.rows += 1

    def is_full(self, size: int) -> bool:
        """An empty value takes at most nine bytes. New columns in the last row overshoot, with runs that compress."""
        return self.rows >= MAX_ROWS or self._varying_bytes + 9 * self.rows * len(self._columns) > size

    def encode(self) -> bytes:
        out = BytesWriter()
        _write_size(out, len(self._columns))
        _write_size(out, self.rows)
        for column in self._columns:
            column.fill(self.rows)
            _write_bytes(out, column.name.encode())
            _write_bytes(out, column.kind.encode())
            column.write(out)
        return out.getvalue()


def writers_of(struct):
    """What makes the column of each field."""
    return {name: globals()[kind] for name, kind in layout_of(struct).items()}
