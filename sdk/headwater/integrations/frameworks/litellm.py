"""LiteLLM's `metadata`, which it keeps out of its requests. The calls themselves are captured at the transport."""

from types import ModuleType
from typing import Any

from headwater.core.labels import labels_in
from headwater.integrations.frameworks.common.patching import Watch, labelling, watched


def hook(module: ModuleType) -> None:
    for name in ("completion", "acompletion", "embedding", "aembedding"):
        setattr(module, name, watched(getattr(module, name), _begin_call))


def _begin_call(*_: Any, metadata: Any = None, user: Any = None, **__: Any) -> Watch | None:
    return labelling(labels_in(metadata, {"user_id": user}))
