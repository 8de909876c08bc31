"""`headwater serve`."""

import argparse
import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client import REGISTRY
from starlette.types import ASGIApp

from headwater_pipeline.alerts.destinations import add_destination_flags
from headwater_pipeline.cli.common import add_setting
from headwater_pipeline.cli.daemon import (
    add_kafka_flags,
    add_rules_flag,
    destinations_of,
    kafka_config,
    prepare_daemon,
    watch_rules,
)
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.embedded.disk import lock_home
from headwater_pipeline.embedded.runtime import EmbeddedPipeline
from headwater_pipeline.metrics.findings import FindingsCollector
from headwater_pipeline.metrics.incidents import IncidentsCollector
from headwater_pipeline.store import Store, StoreError, cost_rollup
from headwater_pipeline.store.migrations import NewerSchemaError
from headwater_pipeline.web.api.traces import DEFAULT_MAX_BYTES
from headwater_pipeline.web.app import create_app
from headwater_pipeline.web.guard import Access, is_loopback
from headwater_pipeline.web.server import Pipeline, listen, serve
from headwater_pipeline.web.services import Services
from headwater_pipeline.web.stored_metrics import StoredCollector
from headwater_pipeline.web.throttle import DEFAULT_BYTES_PER_SECOND
from headwater_processors.snapshots import SnapshotError

log = logging.getLogger(__name__)

# By default chDB keeps a pool for each core and gives memory back after 5 s, so each insert faults its pages in anew.
_CHDB_ALLOCATOR = "percpu_arena:disabled,narenas:1,oversize_threshold:0,dirty_decay_ms:30000"


def configure(parser: argparse.ArgumentParser) -> None:
    add_setting(parser, "--host", "address to listen on; off loopback, both tokens are required", "127.0.0.1")
    add_setting(parser, "--port", "port to listen on", 8470, type=int)
    add_setting(parser, "--home", "directory for state and chDB", "~/.headwater", type=Path, metavar="DIR")
    add_rules_flag(parser)
    add_setting(parser, "--clickhouse", "store in this server: http://user:password@host:8123/database", metavar="URL")
    add_setting(parser, "--max-rate", "most bytes of input a second", DEFAULT_BYTES_PER_SECOND, type=_rate)
    add_setting(parser, "--grpc-port", "also take OTLP over gRPC on this port, usually 4317", type=int, metavar="PORT")
    add_setting(parser, "--otlp-max-bytes", "largest OTLP request, decompressed too", DEFAULT_MAX_BYTES, type=_rate)
    add_kafka_flags(parser)
    add_destination_flags(parser)
    parser.epilog = (
        "HEADWATER_READ_TOKEN and HEADWATER_WRITE_TOKEN protect the routes. HEADWATER_ALLOWED_HOSTS and "
        "HEADWATER_ALLOWED_ORIGINS list, with commas, the names and sites that browsers may use."
    )


def run(args: argparse.Namespace, beside: Callable[[Services], Awaitable[None]] | None = None) -> int:
    """`beside` runs in the server's event loop for as long as the server does."""
    prepare_daemon()
    access, home = _access(args), args.home.expanduser().resolve()
    with listen(args.host, args.port) as listener, lock_home(home), closing(_open_store(args, home)) as store:
        pipeline = _pipeline(args, home, store)
        services = Services(store, pipeline)
        REGISTRY.register(StoredCollector(store))
        app = create_app(services, access, args.max_rate)
        app.state.otlp_max_bytes = args.otlp_max_bytes
        others = _grpc(args, app)
        if beside:
            others.append(partial(beside, services))
        log.info("Serving http://%s:%d with state in %s", args.host, listener.getsockname()[1], home)
        with cost_rollup.kept_up(store):
            asyncio.run(serve(app, listener, pipeline, *others))
    return 0


def _grpc(args: argparse.Namespace, app: ASGIApp) -> list[Callable[[], Awaitable[None]]]:
    if args.grpc_port is None:
        return []
    try:
        from headwater_pipeline.web.otlp_grpc import serve_grpc
    except ImportError:
        raise CommandError("--grpc-port needs the grpc extra: run pip install '.[grpc]' in Headwater's clone") from None
    return [partial(serve_grpc, app, args.host, args.grpc_port, args.otlp_max_bytes)]


def _rate(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _access(args: argparse.Namespace) -> Access:
    read, write = (os.environ.get(f"HEADWATER_{side}_TOKEN") or None for side in ("READ", "WRITE"))
    if not is_loopback(args.host) and not (read and write):
        raise CommandError(f"{args.host} is not loopback, so set HEADWATER_READ_TOKEN and HEADWATER_WRITE_TOKEN")
    if read and read == write:
        raise CommandError("the read and write tokens must differ, or every agent could read everything")
    hosts, origins = (
        [entry.strip().lower().rstrip("/") for entry in os.environ.get(name, "").split(",") if entry.strip()]
        for name in ("HEADWATER_ALLOWED_HOSTS", "HEADWATER_ALLOWED_ORIGINS")
    )
    if public := urlsplit(args.public_url or "").hostname:
        hosts.append(public)
    return Access(read, write, tuple(hosts), tuple(origins))


def _open_store(args: argparse.Namespace, home: Path) -> Store:
    try:
        os.environ.setdefault("JE_MALLOC_CONF", _CHDB_ALLOCATOR)
        store = Store.at_url(args.clickhouse) if args.clickhouse else Store.embedded(home / "clickhouse")
        store.query("SELECT 1")
    except (ValueError, NewerSchemaError) as error:
        raise CommandError(str(error)) from None
    except StoreError as error:
        if not (args.clickhouse and error.unreachable):
            raise CommandError(f"cannot open the store: {error}") from None
        log.warning("ClickHouse cannot be reached yet, and results will wait for it: %.300s", error)
    return store


def _sink_group(args: argparse.Namespace, store: Store) -> str:
    """Each chDB store reads every partition, from the start. Those who share a server share the work."""
    if args.clickhouse:
        return "sink"
    (database,) = store.query("SELECT uuid FROM system.databases WHERE name = currentDatabase()")
    return f"sink-{database['uuid']}"


def _how_to_recover(home: Path, error: SnapshotError) -> str:
    if "newer Headwater" in str(error):
        return ""
    return (
        f"\nRestore {home} from a backup, or move {home / 'checkpoint'} away and start again. The store then keeps "
        "its history, and the detectors learn their baselines anew."
    )


def _pipeline(args: argparse.Namespace, home: Path, store: Store) -> Pipeline:
    rules = watch_rules(args)
    if args.kafka:
        from headwater_pipeline.kafka.broker.topics import KafkaSetupError
        from headwater_pipeline.kafka.gateway import KafkaGateway

        if args.rules or args.alertmanager or args.webhook:
            log.info("With --kafka, rules and paging are the workers': give them those settings")
        try:
            return KafkaGateway(kafka_config(args), store, _sink_group(args, store))
        except KafkaSetupError as error:
            raise CommandError(str(error)) from None
    try:
        embedded = EmbeddedPipeline(home, store, rules, destinations_of(args, rules.rules))
    except SnapshotError as error:
        raise CommandError(f"cannot resume from {home}: {error}{_how_to_recover(home, error)}") from None
    REGISTRY.register(FindingsCollector(embedded.notifier.open_findings))
    REGISTRY.register(IncidentsCollector(embedded.notifier.open_incidents))
    return embedded
