"""Read a request's body within the limits, without ever holding more than they allow."""

import gzip
import io
import zlib

from starlette.exceptions import HTTPException
from starlette.requests import Request

from headwater_schemas.limits import MAX_BODY_BYTES, MAX_DECOMPRESSED_BYTES

_GZIP = b"\x1f\x8b"


async def read_body(
    request: Request, limit: int = MAX_BODY_BYTES, decompressed_limit: int = MAX_DECOMPRESSED_BYTES
) -> bytes:
    """The body, decompressed. The limits are in bytes. Raises HTTPException: 400, 413 or 415."""
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise HTTPException(415, f"Content-Encoding {encoding!r:.40} is not supported: use gzip")
    too_large = HTTPException(413, f"the body is over the limit of {limit} bytes: send smaller batches")
    body, size = bytearray(), 0
    async for chunk in request.stream():
        size += len(chunk)
        # Read on a little: a client that is still sending would see a reset in place of the answer.
        if size > limit + 7 * MAX_BODY_BYTES:
            break
        if size <= limit:
            body += chunk
    if size > limit:
        raise too_large
    return (
        _decompress(bytes(body), decompressed_limit)
        if encoding in ("gzip", "deflate") or body.startswith(_GZIP)
        else bytes(body)
    )


def _decompress(data: bytes, limit: int) -> bytes:
    try:
        if data.startswith(_GZIP):
            whole = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
        else:
            whole = (stream := zlib.decompressobj()).decompress(data, limit + 1)
            if data and not stream.eof and len(whole) <= limit:
                raise EOFError
    except EOFError:
        raise HTTPException(400, "the body's compressed data is cut short") from None
    except (zlib.error, gzip.BadGzipFile) as error:
        raise HTTPException(400, f"the body cannot be decompressed: {error}") from None
    if len(whole) > limit:
        raise HTTPException(413, f"decompressed, the body is over the limit of {limit} bytes")
    return whole
