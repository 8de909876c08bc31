"""Assemble the routes, the pages and the middleware."""

import importlib
import pkgutil

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import BaseRoute

from headwater_pipeline.web import api, pages
from headwater_pipeline.web.app.errors import EXPECTED, explain
from headwater_pipeline.web.guard import Access, Guard
from headwater_pipeline.web.services import Services
from headwater_pipeline.web.throttle import DEFAULT_BYTES_PER_SECOND, Throttle


def create_app(services: Services, access: Access, bytes_per_second: int = DEFAULT_BYTES_PER_SECOND) -> Starlette:
    routes: list[BaseRoute] = []
    for module in pkgutil.iter_modules(api.__path__):
        routes += importlib.import_module(f"{api.__name__}.{module.name}").routes
    app = Starlette(
        routes=[*routes, *pages.routes],
        middleware=[
            Middleware(
                CORSMiddleware, allow_origins=access.origins, allow_methods=["GET", "POST"], allow_headers=["*"]
            ),
            Middleware(Guard, access),
            Middleware(Throttle, bytes_per_second),
        ],
        exception_handlers=dict.fromkeys(EXPECTED, explain),
    )
    app.state.services = services
    app.state.needs_write_token = access.write_token is not None
    return app
