"""The web pages. They are rendered on the server from the query layer, and none of them computes a verdict."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from headwater_pipeline.web.pages import (
    agents,
    conversations,
    costs,
    explorer,
    history,
    incidents,
    investigation,
    overview,
    runs,
)
from headwater_pipeline.web.pages.rendering import STATIC, render


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """Browsers ask each time whether a file has changed, so that an upgrade never meets an old script."""
        response = await super().get_response(path, scope)
        response.headers["cache-control"] = "no-cache"
        return response


routes: list[BaseRoute] = [
    Route("/", overview.overview),
    Route("/incidents", incidents.incidents),
    Route("/incidents/{id}", incidents.incident),
    Route("/findings", overview.findings),
    Route("/findings/{id}", investigation.investigation),
    Route("/agent", agents.agent),
    Route("/live", agents.live),
    Route("/runs", runs.runs),
    Route("/run", runs.run),
    Route("/decisions", runs.decisions),
    Route("/conversation", conversations.conversation),
    Route("/user", conversations.user),
    Route("/search", conversations.find),
    Route("/costs", costs.costs),
    Route("/explore", explorer.explore),
    Route("/trends", history.trends),
    Route("/compare", history.compare),
    Route("/changes", history.changes),
    Route("/rejected", history.rejected),
    Mount("/static", _Assets(directory=STATIC)),
]


def error_page(request: Request, status: int, message: str) -> Response:
    """It reads nothing from the store, which may be what failed."""
    return render(request, "error.html", {"code": status, "message": message, "path": request.url.path}, status)
