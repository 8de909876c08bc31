"""Names that a sender gives beside a body in someone else's format."""

from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request

from headwater_schemas.limits import MAX_NAME_LENGTH


def label(request: Request, name: str) -> str | None:
    """`?run_id=`, else the header `X-Headwater-Run-Id`. Raises HTTPException."""
    header = request.headers.get(f"x-headwater-{name.replace('_', '-')}", "")
    # Headers are read as Latin-1, but most clients write UTF-8.
    with suppress(UnicodeDecodeError):
        header = header.encode("latin-1").decode()
    value = request.query_params.get(name) or header
    if len(value) > MAX_NAME_LENGTH:
        raise HTTPException(400, f"{name} is longer than {MAX_NAME_LENGTH} characters")
    return value or None
