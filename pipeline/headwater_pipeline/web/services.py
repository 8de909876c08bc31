"""What a route can use."""

from dataclasses import dataclass

from starlette.requests import HTTPConnection

from headwater_pipeline.ingest.interface import Ingest
from headwater_pipeline.store import Store


@dataclass(frozen=True)
class Services:
    store: Store
    ingest: Ingest


def services(request: HTTPConnection) -> Services:
    found: Services = request.app.state.services
    return found
