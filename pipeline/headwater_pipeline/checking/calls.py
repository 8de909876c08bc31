"""Tell the webhook and ping the heartbeat URL. Both block for up to TIMEOUT, and neither raises."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx

from headwater_pipeline.checking.news import gather_news
from headwater_pipeline.checking.state import load_state, save_state
from headwater_processors.liveness import Evaluation

TIMEOUT = 10.0


def notify(
    url: str, evaluation: Evaluation, cooldown: float, state_path: Path, warn: Callable[[str], None]
) -> dict[str, Any]:
    """Post what is new, then save the state. After a failure the state is left, so the next run tries again."""
    try:
        earlier = load_state(state_path)
    except (OSError, ValueError) as error:
        warn(f"the state file {state_path} is unreadable, so every finding counts as new: {error}")
        earlier = {}
    news = gather_news(evaluation, earlier, cooldown)
    outcome = {"sent": False, "alerts": news.counts["alert"] + news.counts["warn"], "resolved": news.counts["resolved"]}
    if news.lines:
        reply = _call("POST", url, {"text": news.text})
        if not reply["ok"]:
            warn(f"Webhook failed: {reply['error']}. The next run will retry.")
            return {**outcome, "error": reply["error"]}
    try:
        save_state(state_path, news.told)
    except OSError as error:
        warn(f"the state file {state_path} cannot be written, so the next run will repeat itself: {error.strerror}")
    return {**outcome, "sent": bool(news.lines)}


def ping(url: str, warn: Callable[[str], None]) -> dict[str, Any]:
    reply = _call("GET", url, None)
    if not reply["ok"]:
        warn(f"Heartbeat ping failed: {reply['error']}.")
    return reply


def _call(method: str, url: str, body: object) -> dict[str, Any]:
    """These URLs are secrets, so no error quotes one."""
    try:
        status = asyncio.run(_status(method, url, body))
    except TimeoutError:
        return {"ok": False, "error": f"no answer within {TIMEOUT:g}s"}
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError):
        return {"ok": False, "error": "not an http or https URL"}
    except (httpx.HTTPError, OSError) as error:
        return {"ok": False, "error": str(error) or type(error).__name__}
    if httpx.codes.is_success(status):
        return {"ok": True, "status": status}
    return {"ok": False, "status": status, "error": f"HTTP {status}"}


async def _status(method: str, url: str, body: object) -> int:
    # httpx's own timeouts apply to each read, so a server that trickles could hold a cron job for ever.
    async with (
        asyncio.timeout(TIMEOUT),
        httpx.AsyncClient(timeout=None, follow_redirects=True) as client,
        client.stream(method, url, json=body) as response,
    ):
        # A redirect that turned the POST into a GET has lost the message.
        return (response if response.request.method == method else response.history[0]).status_code
