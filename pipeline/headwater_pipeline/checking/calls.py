"""Tell the webhook and ping the heartbeat URL. Both block for up to TIMEOUT, and neither raises."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from headwater_pipeline.alerts.channels.slack import post_lines
from headwater_pipeline.alerts.http import Undelivered, request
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
        try:
            asyncio.run(post_lines(url, news.text.split("\n"), TIMEOUT))
        except Undelivered as error:
            warn(f"Webhook failed: {error}. The next run will retry.")
            return {**outcome, "error": str(error)}
    try:
        save_state(state_path, news.told)
    except OSError as error:
        warn(f"the state file {state_path} cannot be written, so the next run will repeat itself: {error.strerror}")
    return {**outcome, "sent": bool(news.lines)}


def ping(url: str, warn: Callable[[str], None]) -> dict[str, Any]:
    try:
        reply = asyncio.run(request("GET", url, follow_redirects=True, timeout=TIMEOUT))
    except Undelivered as error:
        warn(f"Heartbeat ping failed: {error}.")
        return {"ok": False, **({"status": error.reply.status} if error.reply else {}), "error": str(error)}
    return {"ok": True, "status": reply.status}
