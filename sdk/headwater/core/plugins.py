"""Optional parts that are named here and loaded only when wanted, so that nothing has to import them."""

import importlib
from typing import Any

# Adds the interceptor that records and replays.
REPLAYING = "headwater.replaying.switchboard:install"


def call(target: str, *args: Any) -> None:
    """Call the function that `module:function` names."""
    module, _, function = target.partition(":")
    getattr(importlib.import_module(module), function)(*args)
