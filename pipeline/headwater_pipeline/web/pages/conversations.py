"""From a complaint to what was said: the search, a user, and a conversation."""

from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from headwater_pipeline.client.server import segment
from headwater_pipeline.queries.conversations import RUNS_A_PAGE, get_conversation, get_user
from headwater_pipeline.queries.search import Match, search
from headwater_pipeline.web.pages.listing import Paged, page_number
from headwater_pipeline.web.pages.rendering import Page, address, asked_id
from headwater_pipeline.web.services import services
from headwater_schemas.event import LABELS

_PAGES_BY_ID = {"user_id": "/user", "session_id": "/conversation"}


def find(request: Request) -> Response:
    """Of every project, since a complaint seldom says which. A single exact match opens at once."""
    page = Page(request)
    text, thorough = (page.asked("q") or "").strip(), bool(page.asked("thorough"))
    matches = search(page.store, text, thorough=thorough)
    if len(matches) == 1 and matches[0].is_exact:
        return RedirectResponse(_address(matches[0]), 303)
    return page.render(
        "search.html", text=text, thorough=thorough, matches=[(each, _address(each)) for each in matches]
    )


def user(request: Request) -> Response:
    number, project = page_number(request), request.query_params.get("project") or None
    found = get_user(services(request).store, asked_id(request, "user"), project, offset=(number - 1) * RUNS_A_PAGE)
    listed = Paged(found["conversations"], number, found["more"])
    return Page(request, found["project"]).render("user.html", user=found, found=listed)


def conversation(request: Request) -> Response:
    number, project = page_number(request), request.query_params.get("project") or None
    session_id = asked_id(request, "conversation")
    found = get_conversation(services(request).store, session_id, project, offset=(number - 1) * RUNS_A_PAGE)
    page, troubled = Page(request, found["project"]), next(filter(_is_troubled, found["runs"]), None)
    return page.render("conversation.html", conversation=found, number=number, troubled=troubled)


def _is_troubled(run: dict[str, Any]) -> bool:
    return (
        run["outcome"] in ("error", "abandoned")
        or bool(run["flags"])
        or any(each["score"] < 0.5 for each in run["scores"])
    )


def _address(match: Match) -> str:
    kind, value, project = match.kind, match.value, match.project
    if kind in ("incident", "finding"):
        return f"/{kind}s/{segment(value)}"
    if kind in _PAGES_BY_ID:
        return address(_PAGES_BY_ID[kind], project=project, id=value)
    if kind == "agent":
        return address("/agent", project=project, name=value)
    if kind == "project":
        return address("/", project=project)
    if kind in LABELS and (kind != "app_run_id" or match.runs != 1):
        return address("/runs", project=project, **{kind: value})
    return address("/run", project=project, id=match.run_id)
