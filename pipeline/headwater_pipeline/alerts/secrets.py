"""The values that destinations name by variable or file. They are read for each request, so a file can be rotated."""

import json
import os
from pathlib import Path

from headwater_pipeline.alerts.http import Undelivered
from headwater_schemas.rules.destinations import Source, is_http_url


def reveal(source: Source) -> str:
    """Raises Undelivered."""
    if source.place == "text":
        return source.name
    value = (os.environ.get(source.name, "") if source.place == "env" else _read(source.name)).strip()
    if not value:
        raise Undelivered(f"{_describe(source)} is {'not set' if source.place == 'env' else 'empty'}")
    return value


def reveal_url(source: Source) -> str:
    """Raises Undelivered."""
    url = reveal(source)
    if not is_http_url(url):
        raise Undelivered(f"{_describe(source)} does not hold a URL that starts with http:// or https://")
    return url


def _read(path: str) -> str:
    try:
        data = Path(path).read_bytes()
        return data.decode(json.detect_encoding(data))
    except (OSError, ValueError) as error:
        raise Undelivered(f"the file {path} cannot be read: {getattr(error, 'strerror', 'it is not text')}") from None


def _describe(source: Source) -> str:
    return {"env": f"the variable {source.name}", "file": f"the file {source.name}"}.get(source.place, "the setting")
