"""JSON replies and query parameters."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from headwater_pipeline.queries.errors import BadQuery


class Json(Response):
    """Takes anything that msgspec encodes, structures included."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return msgspec.json.encode(content)


def integer_parameter(request: Request, name: str, default: int, most: int = 10**9) -> int:
    """Raises BadQuery."""
    text = request.query_params.get(name)
    if not text:
        return default
    if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) <= most):
        raise BadQuery(f"{name} must be a whole number from 0 to {most}, not {text!r:.40}")
    return int(text)
