"""Find the JSON values in a body of text, so that one broken value costs only itself."""

import codecs
import io
import json
import re
from collections.abc import Iterator

# An array, or an indented object. A first line such as `[INFO] started` is only junk in a log.
_DOCUMENT_START = re.compile(
    rb"\s*(\[\s*(\{|\]|$)|\[\s*(\"|-?\d|null|true|false)[^\n]*\s*$|\[[ \t]*\r?\n|\{[ \t]*\r?\n)"
)
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_SCANNER = json.JSONDecoder()


def undecodable(encoding: str) -> str:
    """What to do with such bytes. Those of UTF-8 are kept, so that their line is rejected as it was written."""
    return "surrogateescape" if encoding.startswith("utf-8") else "replace"


def to_utf8(data: bytes) -> bytes:
    encoding = json.detect_encoding(data)
    return data.decode(encoding, undecodable(encoding)).encode(errors="surrogateescape")


def is_document(head: bytes) -> bool:
    """Whether values may span lines, as opposed to JSON Lines."""
    return _DOCUMENT_START.match(head) is not None


def split_lines(data: bytes, first_line: int = 1) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number."""
    for number, line in enumerate(io.BytesIO(data), first_line):
        # Joined files leave byte-order marks in the middle.
        if value := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, value


def split_document(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each element of an array, or each of several indented objects, with its line.

    Where everything is on one line, the number is the element's position.
    """
    text = data.decode(errors="surrogateescape")
    one_line = "\n" not in text.strip()
    number, counted_to = 0 if one_line else 1, 0
    for start, end in _value_spans(text):
        number += 1 if one_line else text.count("\n", counted_to, start)
        counted_to = start
        yield number, text[start:end].rstrip(", \t\r\n").encode(errors="surrogateescape")


def _value_spans(text: str) -> Iterator[tuple[int, int]]:
    position, in_array = 0, False
    while (position := _skip_separators(text, position)) < len(text):
        if text[position] == ("]" if in_array else "["):
            position, in_array = position + 1, not in_array
            continue
        end = _value_end(text, position)
        yield position, end
        position = end


def _skip_separators(text: str, position: int) -> int:
    match = _BETWEEN_VALUES.match(text, position)
    return match.end() if match else position


def _value_end(text: str, start: int) -> int:
    # The scanner counts every line before a fault, so it gets a growing window, not the whole text.
    size = 1024
    while True:
        window = text[start : start + size]
        try:
            return start + _SCANNER.raw_decode(window)[1]
        except json.JSONDecodeError as error:
            cut_short = error.pos > size - 16 or error.msg.startswith("Unterminated")
            if not cut_short or len(window) < size:
                return _next_object(text, start)
        except (RecursionError, ValueError):
            return _next_object(text, start)
        size *= 8


def _next_object(text: str, broken: int) -> int:
    """Where to resume after a broken value: at the next object that is indented no deeper."""
    before = text[max(0, broken - 64) : broken].rpartition("\n")
    starts_line = bool(before[1]) and not before[2].strip()
    pattern = rf"\n(?=[ \t]{{0,{len(before[2])}}}\{{)" if starts_line else r"[}\]]\s*,\s*(?=\{)|\n(?=\{)"
    found = re.compile(pattern).search(text, broken + 1)
    return found.end() if found else len(text)
