"""`instrument()`: hook model clients and frameworks as the application imports them."""

import functools
from types import ModuleType

from headwater.core import plugins
from headwater.core.import_hooks import when_imported
from headwater.core.safety import report_failure
from headwater.delivery import client
from headwater.integrations import frameworks
from headwater.tracing import propagation

_TRANSPORTS = "headwater.integrations.models.transports"
_CLIENT_HOOKS = {
    "aiohttp.client": f"{_TRANSPORTS}.aiohttp:hook",
    "botocore.httpsession": f"{_TRANSPORTS}.botocore:hook",
    "litellm.llms.custom_httpx.aiohttp_transport": f"{_TRANSPORTS}.httpx:hook_litellm",
    "httpx": f"{_TRANSPORTS}.httpx:hook_library",
    "httpx2": f"{_TRANSPORTS}.httpx:hook_library",
    "httpx_aiohttp": f"{_TRANSPORTS}.httpx:hook_aiohttp",
    # The package around these loads without aiohttp.
    "openai._vendor.httpx_aiohttp.transport": f"{_TRANSPORTS}.httpx:hook_aiohttp",
    "anthropic._vendor.httpx_aiohttp.transport": f"{_TRANSPORTS}.httpx:hook_aiohttp",
}


def instrument() -> None:
    """Capture model calls and agent frameworks, whether they are imported before or after this call.

    Imports none of them and raises nothing: a hook that fails is logged. Only the first call does anything.
    """
    propagation.install()
    _hook_libraries()


@functools.cache
def _hook_libraries() -> None:
    client.prepare_for_exit()
    for name, target in {**_CLIENT_HOOKS, **frameworks.HOOKS}.items():
        when_imported(name, lambda module, target=target: _hook(target, module))  # type: ignore[misc]


def _hook(target: str, module: ModuleType) -> None:
    try:
        plugins.call(target, module)
    except Exception as error:
        report_failure(f"hooking {module.__name__}", error)
