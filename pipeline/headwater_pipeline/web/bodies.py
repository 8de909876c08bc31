"""Read a request's body within the limits, without ever holding more than they allow."""

import zlib

from starlette.exceptions import HTTPException
from starlette.requests import Request

from headwater_schemas.limits import MAX_BODY_BYTES, MAX_DECOMPRESSED_BYTES

_AUTOMATIC_HEADER = 47


async def read_body(request: Request) -> bytes:
    """The body, decompressed. Raises HTTPException: 400, 413 or 415."""
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise HTTPException(415, f"Content-Encoding {encoding!r:.40} is not supported: use gzip")
    too_large = HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES} bytes: send smaller batches")
    body, size = bytearray(), 0
    async for chunk in request.stream():
        size += len(chunk)
        # Read on a little: a client that is still sending would see a reset in place of the answer.
        if size > 8 * MAX_BODY_BYTES:
            break
        if size <= MAX_BODY_BYTES:
            body += chunk
    if size > MAX_BODY_BYTES:
        raise too_large
    return _decompress(bytes(body)) if encoding in ("gzip", "deflate") or body[:2] == b"\x1f\x8b" else bytes(body)


def _decompress(data: bytes) -> bytes:
    whole = bytearray()
    while data:
        member = zlib.decompressobj(_AUTOMATIC_HEADER)
        try:
            whole += member.decompress(data, MAX_DECOMPRESSED_BYTES + 1 - len(whole))
        except zlib.error as error:
            raise HTTPException(400, f"the body cannot be decompressed: {error}") from None
        if len(whole) > MAX_DECOMPRESSED_BYTES:
            raise HTTPException(413, f"decompressed, the body is over the limit of {MAX_DECOMPRESSED_BYTES} bytes")
        if not member.eof:
            raise HTTPException(400, "the body's compressed data is cut short")
        data = member.unused_data
    return bytes(whole)
