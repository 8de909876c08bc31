"""Read a request's body within the limits, without ever holding more than they allow."""

import gzip
import io
import zlib

from starlette.exceptions import HTTPException
from starlette.requests import Request

from headwater_pipeline.web.throttle import LARGE_BODY_BYTES, Ticket
from headwater_schemas.limits import MAX_BODY_BYTES, MAX_DECOMPRESSED_BYTES

_GZIP = b"\x1f\x8b"


async def read_body(
    request: Request, limit: int = MAX_BODY_BYTES, decompressed_limit: int = MAX_DECOMPRESSED_BYTES
) -> bytes:
    """The body, decompressed. The limits are in bytes. Raises HTTPException: 400, 413, 415 or 429."""
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise HTTPException(415, f"Content-Encoding {encoding!r:.40} is not supported: use gzip")
    sent = await _receive(request, limit)
    is_compressed = encoding in ("gzip", "deflate") or sent.startswith(_GZIP)
    body = _decompress(sent, min(LARGE_BODY_BYTES, decompressed_limit)) if is_compressed else sent
    ticket: Ticket | None = request.scope.get(Ticket.KEY)
    if ticket and len(body) > LARGE_BODY_BYTES:
        await ticket.wait_for_turn()
    elif ticket and is_compressed:
        ticket.count(len(body))
    if is_compressed and len(body) > LARGE_BODY_BYTES:
        body = _decompress(sent, decompressed_limit)
    if len(body) > decompressed_limit:
        raise HTTPException(413, f"decompressed, the body is over the limit of {decompressed_limit} bytes")
    return body


async def _receive(request: Request, limit: int) -> bytes:
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        # Read on a little: a client that is still sending would see a reset in place of the answer.
        if size > limit + 7 * MAX_BODY_BYTES:
            break
        if size <= limit:
            chunks.append(chunk)
    if size > limit:
        raise HTTPException(413, f"the body is over the limit of {limit} bytes: send smaller batches")
    return b"".join(chunks)


def _decompress(data: bytes, limit: int) -> bytes:
    """One byte more than `limit`, if there is more."""
    try:
        if data.startswith(_GZIP):
            return gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
        whole = (stream := zlib.decompressobj()).decompress(data, limit + 1)
        if data and not stream.eof and len(whole) <= limit:
            raise EOFError
    except EOFError:
        raise HTTPException(400, "the body's compressed data is cut short") from None
    except (zlib.error, gzip.BadGzipFile) as error:
        raise HTTPException(400, f"the body cannot be decompressed: {error}") from None
    return whole
