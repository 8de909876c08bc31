"""A real `serve`, as its users meet it: routes, limits, tokens, and the commands that talk to it."""

import gzip
import json
import os
import resource
import time

import psutil
import pytest

from headwater_schemas.limits import MAX_BODY_BYTES, MAX_DECOMPRESSED_BYTES
from tests.support.processes import free_port, headwater, serving, wait_for

TOKENS = {"HEADWATER_READ_TOKEN": "for-reading", "HEADWATER_WRITE_TOKEN": "for-writing"}
READ, WRITE = ({"Authorization": f"Bearer {token}"} for token in TOKENS.values())


def event(project, **fields):
    return {"ts": time.time(), "project": project, "agent": "a", "type": "step", **fields}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    rules = {"defaults": {"lateness": "1s"}, "checks": [{"project": "paged", "agent": "*", "capability": "c"}]}
    (home / "rules.json").write_text(json.dumps(rules))
    env = TOKENS | {"HEADWATER_ALLOWED_HOSTS": "monitor.example", "HEADWATER_ALLOWED_ORIGINS": "https://app.example"}
    with serving(home, "--rules", home / "rules.json", env=env) as client:
        client.headers.update(READ)
        yield client
        assert "for-reading" not in client.process.output()


def command(api, *arguments, **options):
    return headwater(*arguments, env=os.environ | TOKENS | {"HEADWATER_URL": api.url}, **options)


def count(api, project):
    return api.get("/api/totals", params={"project": project}).json()["events"]


def test_good_events_count_beside_bad_ones_and_repeats_count_once(api):
    body = "\n".join([json.dumps(event("mixed", event_id="e")), "{cut", json.dumps(event("mixed", event_id="e"))])
    reply = api.post("/v1/events", content=gzip.compress(body.encode()), headers=WRITE | {"Content-Encoding": "gzip"})
    assert (reply.status_code, reply.json()["accepted"], reply.json()["rejected"][0]["line"]) == (202, 2, 2)
    assert count(api, "mixed") == 1
    assert "headwater_rejected_total 0" not in api.get("/metrics").text


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (lambda: b"", 400, "empty"),
        (lambda: b'{"agent": "a"}', 400, "ts is missing"),
        (lambda: b'{"a":' * 40_000, 400, "nested"),
        (lambda: b"[" * 4_000_000, 400, "limit"),
        (lambda: b" " * (MAX_BODY_BYTES + 1), 413, "limit"),
        (lambda: gzip.compress(b" " * MAX_DECOMPRESSED_BYTES, 1) * 30, 413, "decompressed"),
        (lambda: gzip.compress(b"1\n" * 15_000_000, 1), 413, "smaller batches"),
        (lambda: gzip.compress(b"{}")[:-6], 400, "cut short"),
    ],
)
def test_past_a_limit_comes_a_clear_refusal_under_a_memory_cap(api, body, status, cause):
    process = psutil.Process(api.process.pid)
    process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 400 * 2**20, resource.RLIM_INFINITY))
    try:
        reply = api.post("/v1/events", content=body(), headers=WRITE)
    finally:
        process.rlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert (reply.status_code, cause in reply.json()["error"]) == (status, True)


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/healthz", {"Authorization": ""}, 200),
        ("GET", "/api/findings", {"Authorization": ""}, 401),
        ("GET", "/metrics", WRITE, 401),
        ("POST", "/v1/events", READ, 401),
        ("DELETE", "/api/data?project=mixed", READ, 401),
        ("GET", "/api/findings?state=closed", READ, 400),
        ("GET", "/api/findings/unknown", READ, 404),
    ],
)
def test_each_token_opens_only_its_side(api, method, path, headers, status):
    assert api.request(method, path, headers=headers).status_code == status


def test_a_browser_is_held_to_known_hosts_and_origins(api):
    def status(method, password, **headers):
        return api.request(method, "/api/rejected?id=none", auth=("", password), headers=headers).status_code

    assert status("GET", "for-reading", Host="monitor.example") == 200
    assert status("GET", "for-reading", Host="rebound.example") == 403
    assert status("DELETE", "for-writing", Origin="https://other.example") == 403
    assert status("DELETE", "for-writing", Origin="https://app.example") == 200
    assert status("DELETE", "for-writing", Origin=api.url) == 200


def test_off_loopback_both_tokens_are_required(tmp_path):
    refused = headwater("serve", "--host", "0.0.0.0", "--port", free_port(), "--home", tmp_path)
    assert (refused.returncode, "HEADWATER_READ_TOKEN" in refused.stderr) == (2, True)


def test_input_past_the_rate_is_told_when_to_come_back(tmp_path):
    with serving(tmp_path, "--max-rate", "100") as slow:
        assert slow.post("/v1/events", json=[event("fast")] * 500).status_code == 202
        refused = slow.post("/v1/events", json=event("fast"))
    assert (refused.status_code, int(refused.headers["retry-after"]) > 1) == (429, True)


def test_send_then_findings_shows_the_alert_with_its_text_kept_as_text(api):
    failure = event("paged", agent="[red]\x1b[2J", type="failed", capability="c", error_class="auth")
    assert command(api, "send", "-", input=json.dumps(failure)).stdout == "Sent 1 event; 0 rejected.\n"
    found = wait_for(lambda: api.get("/api/findings?project=paged").json()["findings"])
    listed = command(api, "findings", "--project", "paged")
    assert (listed.returncode, "[red]\\x1b[2J/c/auth_failure" in listed.stdout, "\x1b" in listed.stdout) == (
        1,
        True,
        False,
    )
    assert json.loads(command(api, "findings", "--project", "paged", "--json").stdout)["findings"] == found
    assert command(api, "findings", "--project", "pagde").returncode == 2


def test_rejected_input_can_be_mended_and_sent_again(api):
    api.post("/v1/events", json=event("mended", type="stpe"), headers=WRITE)
    wait_for(lambda: api.get("/api/rejected?project=mended").json()["rejected"])
    assert "'stpe' is not an event type" in command(api, "rejected", "--project", "mended").stdout
    assert "1 still invalid" in command(api, "rejected", "--project", "mended", "--resend").stdout
    raw = command(api, "rejected", "--project", "mended", "--raw").stdout
    command(api, "send", "-", input=raw.replace("stpe", "step"))
    assert count(api, "mended") == 1


def test_rejected_lines_keep_their_numbers_and_are_mended_only_once(api, tmp_path):
    lines = [event("taken"), event("taken"), event("taken", status="fine"), event("taken"), event("taken", type="stpe")]
    (tmp_path / "day.jsonl").write_text("\n".join(map(json.dumps, lines)))
    command(api, "send", tmp_path / "day.jsonl")
    assert count(api, "taken") == 3
    listed = sorted(
        (row["line"], row["source"], row["reason"]) for row in api.get("/api/rejected?project=taken").json()["rejected"]
    )
    assert [each[:2] for each in listed] == [(3, "day.jsonl"), (5, "day.jsonl")]
    assert listed[0][2].endswith("use one of ok, error") and "llm_call" in listed[1][2]
    for file, mistake, mended, total in ((tmp_path / "one", "fine", "ok", 4), (tmp_path / "two", "stpe", "step", 5)):
        assert command(api, "rejected", "--project", "taken", "--take", file).returncode == 0
        command(api, "send", "-", input=file.read_text().replace(mistake, mended))
        assert count(api, "taken") == total
    assert api.get("/api/rejected?project=taken").json()["rejected"] == []


def test_a_run_and_then_its_project_can_be_deleted(api):
    api.post("/v1/events", json=[event("doomed", run_id=name) for name in "aab"] + [event("kept")], headers=WRITE)
    assert command(api, "delete", "--project", "doomed", input="").returncode == 2
    assert command(api, "delete", "--project", "doomed", "--run", "a", "--yes").returncode == 0
    assert count(api, "doomed") == 1
    assert command(api, "delete", "--project", "doomed", "--yes").returncode == 0
    assert (count(api, "doomed"), count(api, "kept")) == (0, 1)
    assert "doomed" not in api.get("/api/projects").json()["projects"]
