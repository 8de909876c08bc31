"""Find the AG-UI events in a body: one object, an array, JSON Lines or server-sent events."""

import re
from collections.abc import Iterator

from headwater_schemas.splitting import is_document, split_document, split_lines, to_utf8

_SSE_START = re.compile(rb"\s*(?:data|event|id|retry)?:")


def split_body(body: bytes) -> Iterator[tuple[int, bytes]]:
    """Each event's text, with its line."""
    body = to_utf8(body)
    if _SSE_START.match(body):
        return _split_sse(body)
    return split_document(body) if is_document(body) else split_lines(body)


def _split_sse(body: bytes) -> Iterator[tuple[int, bytes]]:
    data: list[bytes] = []
    first_line = 0
    for number, line in enumerate([*body.splitlines(), b""], 1):
        if line.startswith(b"data:"):
            first_line = first_line if data else number
            data.append(line[5:].strip())
        elif not line.strip():
            if (payload := b"\n".join(data).strip()) not in (b"", b"[DONE]"):
                yield first_line, payload
            data = []
