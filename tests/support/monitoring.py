"""Real Prometheus and Alertmanager on loopback, and a receiver that stands in for a pager or a chat service."""

import json
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import yaml

from tests.support.prerequisites import missing
from tests.support.processes import free_port, running, wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
_HOW_TO_GET = {
    "promtool": "apt-get install prometheus",
    "amtool": "apt-get install prometheus-alertmanager",
    "docker-compose": "install Docker Compose 2.24 or later, or conda-forge's docker-compose",
}


def program(*names):
    """The first of these on PATH. With none, the test is skipped; in CI, it fails."""
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        missing(names[0], _HOW_TO_GET.get(names[0], f"apt-get install {names[0]}"))
    return found


class Receiver:
    """Keeps the requests that it answers with a 2xx. Set `status` to refuse them; clear `answering` to hang.

    `refuses` picks bodies to answer with 400, and `raw` has the headers and bytes of every request.
    """

    def __init__(self):
        self.requests = []
        self.attempts = 0
        self.raw = []
        self.headers, self.answer = {}, b"ok"
        self.refuses = lambda body: False
        self.status = 200
        self.answering = threading.Event()
        self.answering.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def handle_request(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                receiver.attempts += 1
                receiver.answering.wait()
                receiver.raw.append((self.headers, body))
                parsed = json.loads(body) if body and "form" not in self.headers.get("content-type", "") else None
                status = 400 if parsed and receiver.refuses(parsed) else receiver.status
                if status < 300:
                    receiver.requests.append((self.path, parsed))
                self.send_response(status)
                for name, value in ({"content-length": str(len(receiver.answer))} | receiver.headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(receiver.answer)

            do_GET = do_POST = handle_request

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def bodies(self, path=None):
        return [body for at, body in self.requests if path in (None, at)]


def alertmanager_config(directory, receiver_url, slack=False):
    """The shipped routes and inhibitions, with short waits. Each receiver posts to `receiver_url/NAME`."""
    config = yaml.safe_load((DEPLOY / "alertmanager" / "alertmanager.yml").read_text())
    config["templates"] = [str(DEPLOY / "alertmanager" / name) for name in config["templates"]]
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": f"{receiver_url}/{receiver['name']}"}]
        if slack:
            templates = {part: f'{{{{ template "headwater.slack.{part}" . }}}}' for part in ("title", "text")}
            receiver["slack_configs"] = [{"api_url": f"{receiver_url}/slack", **templates}]
    for route in (config["route"], *config["route"]["routes"]):
        route |= {"group_wait": "500ms", "group_interval": "500ms"}
    path = directory / "alertmanager.yml"
    path.write_text(yaml.safe_dump(config))
    return path


@contextmanager
def _server(command, port):
    url = f"http://127.0.0.1:{port}"
    with running([*command, f"--web.listen-address=127.0.0.1:{port}"]):
        wait_for(lambda: httpx.get(f"{url}/-/ready").is_success, what=f"{command[0]} getting ready")
        yield url


def alertmanager(directory, config, port=None):
    """A context manager that gives the URL of a running Alertmanager."""
    flags = [f"--config.file={config}", f"--storage.path={directory / 'alertmanager'}", "--cluster.listen-address="]
    return _server([program("prometheus-alertmanager", "alertmanager"), *flags], port or free_port())


def prometheus(directory, targets):
    """A context manager that gives the URL of a Prometheus that scrapes `{job: HOST:PORT}` every second."""
    jobs = [{"job_name": job, "static_configs": [{"targets": [target]}]} for job, target in targets.items()]
    config = directory / "prometheus.yml"
    config.write_text(yaml.safe_dump({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}))
    flags = [f"--config.file={config}", f"--storage.tsdb.path={directory / 'prometheus'}"]
    return _server([program("prometheus"), *flags], free_port())


def promql(url, expression):
    """The series of an instant query, as (labels, value). An invalid query fails the test."""
    answer = httpx.get(f"{url}/api/v1/query", params={"query": expression}, timeout=30).json()
    assert answer["status"] == "success", (expression, answer)
    return [(each["metric"], float(each["value"][1])) for each in answer["data"]["result"]]
