"""One interface to chDB and to a ClickHouse server."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import clickhouse_connect
import orjson
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError

from headwater_pipeline.store.json_times import columns_to_quote, quote_times
from headwater_pipeline.store.migrations import migrate
from headwater_pipeline.store.rows import rows_by_table
from headwater_processors.processor import Output

DEFAULT_DATABASE = "headwater"
# The oldest ClickHouse that is tested.
OLDEST_VERSION = (26, 3)
_MAX_CONNECTIONS = 6
_SETTINGS = {
    "date_time_input_format": "best_effort",
    "date_time_output_format": "iso",
    "input_format_skip_unknown_fields": 1,
    "input_format_parallel_parsing": 0,
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_validate_utf8": 1,
    "async_insert": 0,
    # Every view drops repeats as it reads, so an insert need not look for them.
    "optimize_on_insert": 0,
}
_TLS_OPTIONS = ("ca_cert", "client_cert", "client_cert_key", "server_host_name")


class StoreError(Exception):
    """ClickHouse refused a statement, or, with `unreachable`, could not be asked."""

    def __init__(self, message: str, unreachable: bool = False) -> None:
        super().__init__(message)
        self.unreachable = unreachable


class Store:
    """Every method blocks, may be called from any thread, and raises StoreError.

    It connects and migrates on first use, so it can be built while ClickHouse is away.
    """

    def __init__(self, connect: Callable[..., Client], database: str = DEFAULT_DATABASE) -> None:
        self._connect = connect
        self.database = database
        self._idle: list[Client] = []
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)
        self._migrating = threading.Lock()
        self._migrated = False
        self._quoted_times: dict[str, list[str]] = {}
        # Why each table's inserts are failing, as its writer last saw.
        self.failing: dict[str, str] = {}

    @classmethod
    def embedded(cls, directory: Path) -> Self:
        """chDB. A process can have one directory open at a time, and a directory one process."""
        return cls(lambda **options: clickhouse_connect.get_client(interface="chdb", path=str(directory), **options))

    @classmethod
    def at_url(cls, url: str) -> Self:
        """`http[s]://user:password@host:port/database`, with `?ca_cert=` and the like for TLS. Raises ValueError."""
        parts = urlsplit(url)
        database = parts.path.strip("/") or DEFAULT_DATABASE
        tls: dict[str, Any] = dict(parse_qsl(parts.query))
        if parts.scheme not in ("http", "https") or not parts.hostname or not re.fullmatch(r"\w+", database):
            raise ValueError("the ClickHouse URL must look like http://user:password@host:8123/database")
        if unknown := sorted(set(tls) - set(_TLS_OPTIONS)):
            raise ValueError(f"the ClickHouse URL takes {', '.join(_TLS_OPTIONS)}, not {unknown[0]}")
        server: dict[str, Any] = {
            "interface": parts.scheme,
            "host": parts.hostname,
            "port": parts.port or (8443 if parts.scheme == "https" else 8123),
            "username": unquote(parts.username or "default"),
            "password": unquote(parts.password or ""),
            "connect_timeout": 5,
            "send_receive_timeout": 60,
            "autogenerate_session_id": False,
        }
        return cls(lambda **options: clickhouse_connect.get_client(**server, **tls, **options), database)

    def query(self, sql: str, params: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        """Rows as JSON values, times in ISO 8601. Users' text goes in `params`, as `{name:String}` in the SQL."""
        with self.connection() as client:
            body = client.raw_query(sql, parameters=dict(params) if params else None, fmt="JSONEachRow")
        return [orjson.loads(line) for line in body.splitlines()]

    def command(self, sql: str, params: Mapping[str, Any] | None = None) -> None:
        with self.connection() as client:
            client.command(sql, parameters=dict(params) if params else None)

    def insert(self, table: str, json_lines: bytes) -> None:
        with self.connection() as client:
            if columns := self._quoted_times.get(table):
                json_lines = quote_times(json_lines, columns)
            client.raw_insert(table, insert_block=json_lines, fmt="JSONEachRow")

    def insert_columns(self, table: str, blocks: list[bytes], columns: list[str] | None = None) -> None:
        """Blocks in the Native format. Each may have other columns, and any that is not in `columns` is skipped."""
        with self.connection() as client:
            client.raw_insert(table, columns, insert_block=(block for block in blocks), fmt="Native")

    def insert_outputs(self, outputs: Iterable[Output]) -> None:
        """Events among them need their `event_id` and `arrived`."""
        for table, json_lines in rows_by_table(outputs).items():
            self.insert(table, json_lines)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def connection(self) -> Iterator[Client]:
        """A client for this thread alone. Leave its settings as they were."""
        with self._slots:
            client = None
            try:
                client = self._take()
                yield client
            except ClickHouseError as error:
                # An HTTP failure quotes the URL, which holds the query's parameters.
                message = re.sub(r"with url: \S+ ", "", str(error))
                raise StoreError(message, client is None or isinstance(error, OperationalError)) from error
            except OSError as error:
                raise StoreError(str(error), unreachable=True) from error
            finally:
                if client is not None:
                    self._idle.append(client)

    def _take(self) -> Client:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        with self._migrating:
            if self._migrated:
                return self._connect(database=self.database, settings=_SETTINGS)
            with self._connect() as bare:
                # A user who may only use the database cannot run CREATE DATABASE, even with IF NOT EXISTS.
                if not bare.command(f"EXISTS DATABASE `{self.database}`"):
                    bare.command(f"CREATE DATABASE IF NOT EXISTS `{self.database}`")
                client = self._connect(database=self.database, settings=_SETTINGS)
            migrate(client)
            self._quoted_times = columns_to_quote(client)
            self._migrated = True
            return client
