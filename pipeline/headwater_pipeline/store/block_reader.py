"""Read a block in ClickHouse's Native format, with the kinds of column that events have. An empty value is None."""

from collections.abc import Container
from typing import Any, Final

from librt.strings import read_f64_le, read_i64_le, read_u16_le
from mypy_extensions import i64

_NULLABLE: Final = "Nullable("


class Reader:
    """Raises ValueError or IndexError for a block that Headwater did not write."""

    def __init__(self, block: bytes) -> None:
        self._block, self.at = block, 0
        self.columns = self._size()
        self.rows = self._size()

    def fixed_column(self) -> bytes:
        """The next column, which has eight bytes a row, as it is."""
        for _ in ("name", "kind"):
            self._text()
        return self._block[self._skip(8 * self.rows) : self.at]

    def column(self, unread: Container[str] = ()) -> tuple[str, list[Any]]:
        """The next column's name and values. Text that is `unread` is passed over, and gives no values."""
        name, kind = self._text(), self._text()
        if kind == "String" and name in unread:
            self._skip_texts(self.rows)
            return name, []
        return name, self._values(kind)

    def column_names(self) -> list[str]:
        """Those of all the columns. Call it in place of the others."""
        names = []
        for _ in range(self.columns):
            names.append(self._text())
            kind = self._text()
            if kind == "String":
                self._skip_texts(self.rows)
            elif kind == "LowCardinality(String)":
                self._skip_texts(read_i64_le(self._block, self._skip(24) + 16))
                self._skip(8 + 2 * self.rows)
            elif kind.startswith(("Array(", "Map(")):
                self._values(kind)
            else:
                self._skip((9 if kind.startswith(_NULLABLE) else 8) * self.rows)
        return names

    def _skip_texts(self, count: int) -> None:
        for _ in range(count):
            self._skip(self._size())

    def _values(self, kind: str) -> list[Any]:
        if kind == "LowCardinality(String)":
            return self._names()
        if kind == "String":
            return [self._text() or None for _ in range(self.rows)]
        if kind == "Array(String)":
            return self._lists(self._ends())
        if kind == "Map(String, String)":
            ends = self._ends()
            keys, texts = self._lists(ends), self._lists(ends)
            return [some and dict(zip(some, own, strict=True)) for some, own in zip(keys, texts, strict=True)]
        return self._numbers(kind)

    def _size(self) -> int:
        size = shift = 0
        while True:
            byte = self._block[self.at]
            self.at += 1
            size |= (byte & 127) << shift
            if byte < 128:
                return size
            shift += 7

    def _skip(self, size: int) -> int:
        self.at += size
        return self.at - size

    def _text(self) -> str:
        size = self._size()
        return self._block[self._skip(size) : self.at].decode() if size else ""

    def _names(self) -> list[Any]:
        block = self._block
        names = [self._text() or None for _ in range(read_i64_le(block, self._skip(24) + 16))]
        start = self._skip(8 + 2 * self.rows) + 8
        values: list[Any] = [None] * self.rows
        for row in range(self.rows):
            values[row] = names[read_u16_le(block, start + 2 * row)]
        return values

    def _ends(self) -> list[int]:
        return [read_i64_le(self._block, at) for at in range(self._skip(8 * self.rows), self.at, 8)]

    def _lists(self, ends: list[int]) -> list[Any]:
        lists, start = [], 0
        for end in ends:
            lists.append([self._text() for _ in range(start, end)] if end > start else None)
            start = end
        return lists

    def _numbers(self, kind: str) -> list[Any]:
        block, rows, nulls = self._block, self.rows, -1
        if kind.startswith(_NULLABLE):
            kind, nulls = kind[len(_NULLABLE) : -1], self._skip(rows)
        is_float, is_time = kind == "Float64", kind == "DateTime64(6, 'UTC')"
        if not (is_float or is_time or kind == "UInt64"):
            raise ValueError(f"a column of type {kind:.60} cannot be read")
        values: list[Any] = [None] * rows
        start = self._skip(8 * rows)
        # Neighbours often have the same value, and can then share one object.
        last: i64 = 0
        value: object = None
        for row in range(rows):
            if nulls >= 0 and block[nulls + row]:
                continue
            bits = read_i64_le(block, start + 8 * row)
            if bits != last or value is None:
                last = bits
                if is_float:
                    value = read_f64_le(block, start + 8 * row)
                elif is_time:
                    value = float(bits) / 1e6
                else:
                    value = bits
            values[row] = value
        return values
