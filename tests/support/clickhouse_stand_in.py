"""A stand-in for a ClickHouse server: its HTTP interface, on loopback, over the real engine in chDB.

python -m tests.support.clickhouse_stand_in PORT DIRECTORY PASSWORD [CERTIFICATE KEY]
"""

import base64
import re
import socket
import ssl
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.processes import running, wait_for

USER = "monitor"
NOT_SETTINGS = {
    "query", "database", "query_id", "wait_end_of_query", "session_id", "client_protocol_version",
    "send_progress_in_http_headers", "http_headers_progress_interval_ms", "enable_http_compression",
}  # fmt: skip


@contextmanager
def stand_in(port, directory, password, *tls):
    def listening():
        socket.create_connection(("127.0.0.1", port)).close()
        return True

    with running([sys.executable, "-m", __name__, port, directory, password, *tls]) as process:
        wait_for(listening)
        yield process


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    lock = threading.Lock()

    def do_POST(self):
        body = self.body()
        expected = "Basic " + base64.b64encode(f"{USER}:{self.server.password}".encode()).decode()
        if self.headers.get("authorization") != expected:
            return self.reply(403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        try:
            with self.lock:
                return self.reply(200, self.execute(dict(parse_qsl(urlsplit(self.path).query, True)), body))
        except RuntimeError as error:
            return self.reply(500, str(error).encode())

    do_GET = do_POST

    def body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def execute(self, options, body):
        import chdb

        params = {name[6:]: value for name, value in options.items() if name.startswith("param_")}
        connection = chdb.connect(self.server.directory)
        try:
            connection.query(f"USE `{options.get('database', 'default')}`")
            for name, value in options.items():
                if name not in NOT_SETTINGS and not name.startswith("param_"):
                    connection.query(f"SET {name} = '{value}'")
            sql = b"\n".join(filter(None, [options.get("query", "").encode(), body]))
            insert = re.match(rb"(INSERT [^\n]*) (FORMAT (?:JSONEachRow|Native))\n", sql)
            if not insert:
                return connection.query(sql.decode(), "TabSeparated", params=params).bytes()
            with tempfile.NamedTemporaryFile() as file:
                file.write(sql[insert.end() :])
                file.flush()
                return connection.query(f"{insert[1].decode()} FROM INFILE '{file.name}' {insert[2].decode()}").bytes()
        finally:
            connection.close()

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def main(port, directory, password, *tls):
    import chdb

    engine = chdb.connect(directory)
    server = ThreadingHTTPServer(("127.0.0.1", int(port)), Handler)
    server.directory, server.password = directory, password
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*tls)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
    engine.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
