"""LiteLLM's `metadata`, which it keeps out of its requests. The calls themselves are captured at the transport."""

from types import ModuleType
from typing import Any

from headwater.core.labels import labels_in
from headwater.core.position import Position, current
from headwater.integrations.frameworks.common.patching import Watch, watched


def hook(module: ModuleType) -> None:
    for name in ("completion", "acompletion", "embedding", "aembedding"):
        setattr(module, name, watched(getattr(module, name), _begin_call))


def _begin_call(*_: Any, metadata: Any = None, user: Any = None, **__: Any) -> Watch | None:
    around, labels = current(), labels_in(metadata, {"user_id": user})
    if around.run_id or not labels:
        around.learn(labels)
        return None
    return Watch(Position(around.labels, around if around.labels else None, labels | around.run_labels))
