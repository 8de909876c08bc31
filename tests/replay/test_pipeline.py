import importlib.metadata
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import headwater
from tests.support.cluster import Cluster
from tests.support.pages import links_of
from tests.support.processes import headwater as command
from tests.support.processes import serving, wait_for
from tests.support.sdk_events import clean_environment

SDK = Path(headwater.__file__).parent


def link_distributions(site, names):
    """Fill a directory with these installed distributions and what they require, and nothing else."""
    site.mkdir()
    (site / "headwater").symlink_to(SDK)
    for name in (wanted := list(names)):
        distribution = importlib.metadata.distribution(name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))
        needed = map(Requirement, distribution.requires or ())
        wanted += {each.name for each in needed if not each.marker or each.marker.evaluate({"extra": ""})} - {*wanted}


@pytest.mark.servers
def test_a_run_recorded_through_kafka_becomes_a_test_that_needs_only_the_sdk(kafka, models, tmp_path):
    repository = tmp_path / "repository"
    repository.mkdir()
    app = Path(shutil.copy(Path(__file__).parent / "apps" / "shop.py", repository))
    with Cluster(kafka, tmp_path, partitions=2) as cluster:
        cluster.worker()
        api = cluster.serve()
        variables = clean_environment(**cluster.env, **models.environment, HEADWATER_EXIT_TIMEOUT=60)
        ran = command("run", "--kafka", kafka, "--record", sys.executable, app, 7, env=variables, cwd=repository)
        assert "LookupError: Hello there" in ran.stderr
        run_id = wait_for(lambda: api.get("/api/runs").json()["runs"], 180)[0]["run_id"]
        wait_for(lambda: api.get(f"/api/recordings/{run_id}").json().get("gaps") == [])
        written = command("replay", "test", run_id, "--url", api.url, cwd=repository)
        assert written.returncode == 0, written.stderr

    link_distributions(tmp_path / "site", ["pytest", "openai", "confluent-kafka", "orjson"])

    def run_tests():
        # -S hides every installed package.
        variables = clean_environment(PYTHONPATH=tmp_path / "site")
        arguments = [sys.executable, "-S", "-m", "pytest", "-q"]
        return subprocess.run(arguments, cwd=repository, env=variables, capture_output=True, text=True).stdout

    assert "1 passed" in run_tests()
    app.write_text(app.read_text().replace("You handle refunds.", "You refuse all refunds."))
    failed = run_tests()
    assert "1 failed" in failed and '+messages[0].content: "You refuse all refunds."' in failed
    assert len(models.calls) == 1


def test_a_finding_leads_to_the_recording_and_the_page_shows_it(tmp_path, monkeypatch):
    search = headwater.tool("search")(lambda query: "<script>alert(1)</script>")
    with serving(tmp_path / "home") as api:
        headwater.init(url=api.url, project="shop")
        headwater.emit("step", project="default")
        with headwater.record(), headwater.run(run_id="a/b c"), headwater.agent("looper"):
            for _ in range(12):
                search("same")
        assert headwater.flush(60)
        finding = wait_for(
            lambda: [e for e in api.get("/api/findings?state=all").json()["findings"] if e["run_id"] == "a/b c"]
        )[0]
        with headwater.replay(finding["id"]) as session, headwater.agent("looper"):
            assert search("same").startswith("<script>")
        assert session.recording == headwater.load_recording("a/b c") and len(session.decisions) == 12
        (link,) = (each for each in links_of(api.get("/run", params={"id": "a/b c"}).text) if "/decisions" in each)
        assert link == "/decisions?project=shop&id=a%2Fb+c"
        assert "Turn this run into a test" in api.get(link).text
        for path in ("/run", "/decisions"):
            page = api.get(path, params={"id": "a/b c"}).text
            assert "&lt;script&gt;alert" in page and "<script>alert" not in page
            assert "headwater replay test &#39;a/b c&#39; --project shop --url http://127.0.0.1" in page
        for path in ("/api/runs/a%2Fb%20c", "/api/export"):
            text = api.get(path).text
            assert "looper" in text and "recording" not in text and "<script>" not in text
        with pytest.raises(headwater.RecordingError, match="off by default"):
            headwater.replay("unknown")

        with headwater.record(), headwater.run(run_id="long"), headwater.agent("looper"):
            for number in range(205):
                search(f"query {number}")
        assert headwater.flush(60)
        wait_for(lambda: "201 to 205" in api.get("/run?id=long").text)
        assert ["query 204" in api.get(f"/decisions?id=long&page={page}").text for page in (1, 2)] == [False, True]
