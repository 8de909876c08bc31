"""What every page shares: its project, its range, its links and its templates."""

from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse

from headwater_pipeline.client.server import segment
from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.scope import list_projects, require_project, start_of_range
from headwater_pipeline.queries.wording import current_detail, happening, silence, without_title
from headwater_pipeline.web.pages.drawing import charts, words
from headwater_pipeline.web.services import services
from headwater_schemas.event import DEFAULT_PROJECT
from headwater_schemas.headlines import headline
from headwater_schemas.plurals import counted

STATIC = Path(__file__).parent / "static"

_FILTERS = (
    "amount",
    "shift",
    "moment",
    "prose",
    "ago",
    "lasted",
    "label",
    "arrowed",
    "value_text",
    "reading",
    "exactly",
    "label_name",
)
_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {name: getattr(words, name) for name in _FILTERS}
_templates.filters |= {"counted": counted, "happening": happening, "without_title": without_title}
_templates.filters |= {"headline": headline, "current_detail": current_detail, "silence": silence}
_templates.filters |= {"sparkline": charts.sparkline, "segment": segment}


def address(path: str, **query: object) -> str:
    """Names go in the query, where any character is safe: in a path, `..` and `/` would not be."""
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


def asked_id(request: Request, what: str) -> str:
    """Raises BadQuery."""
    if not (given := request.query_params.get("id")):
        raise BadQuery(f"name a {what} with ?id=")
    return given


def render(request: Request, template: str, context: dict[str, Any], status: int = 200) -> HTMLResponse:
    """Templates get `link(path, **query)`, which stays in the project, and `here(**query)`, which alters this page."""
    project = context.setdefault("project", None)
    context.setdefault("projects", [])
    html = _templates.get_template(template).render(
        context,
        asked=request.query_params,
        needs_write_token=request.app.state.needs_write_token,
        site=str(request.base_url).rstrip("/"),
        link=lambda path, /, **query: address(path, **{"project": project, **query}),
        here=lambda **query: address(request.url.path, **{**request.query_params, "page": None, **query}),
    )
    return HTMLResponse(html, status, {"cache-control": "no-store"})


class Page:
    """One request for a page of one project. Building it blocks, and raises NotFound for an unknown project."""

    def __init__(self, request: Request, project: str | None = None) -> None:
        self._request = request
        self.store = services(request).store
        self.projects = list_projects(self.store)
        named = project or self.asked("project")
        if named not in self.projects:
            require_project(self.store, named)
        self.project = named or (
            DEFAULT_PROJECT if DEFAULT_PROJECT in self.projects else min(self.projects, default="")
        )

    @property
    def spans_projects(self) -> bool:
        """Whether there are several and none is named, for a page that can then show them all."""
        return len(self.projects) > 1 and not self.asked("project")

    @property
    def project_or_all(self) -> str | None:
        return None if self.spans_projects else self.project or None

    def asked(self, name: str) -> str | None:
        return self._request.query_params.get(name) or None

    def since(self, default: str) -> float | None:
        """The start of `?range=`. Raises BadQuery."""
        return start_of_range(self.asked("range") or default)

    def render(self, template: str, **context: Any) -> HTMLResponse:
        unstored = ", ".join(sorted(name.removesuffix("_stored") for name in list(self.store.failing)))
        problem = services(self._request).ingest.problem() or (unstored and f"the store is not taking new {unstored}")
        shared = {"project": self.project or None, "projects": self.projects, "problem": problem}
        return render(self._request, template, shared | context)
