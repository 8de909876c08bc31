"""One module for each type of destination. Its `CHANNEL` is the class that speaks to it."""

from importlib import import_module
from typing import Any

from headwater_pipeline.alerts.channel import Channel


def channel_class(type_name: str) -> type[Channel[Any]]:
    found: type[Channel[Any]] = import_module(f"{__name__}.{type_name}").CHANNEL
    return found
