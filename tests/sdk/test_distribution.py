import email
import subprocess
import sys
import zipfile
from pathlib import Path

import confluent_kafka
import orjson

SDK = Path(__file__).parents[2] / "sdk"


def test_the_sdk_builds_and_runs_with_only_its_two_dependencies(events, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=SDK, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("headwater_sdk-*.whl"))) as wheel:
        wheel.extractall(site)
    metadata = email.message_from_string(next(site.glob("*.dist-info/METADATA")).read_text())
    assert metadata.get_all("Requires-Dist") == ["confluent-kafka", "orjson"]
    for dependency in (confluent_kafka, orjson):
        (site / dependency.__name__).symlink_to(Path(dependency.__file__).parent)
    assert (site / "headwater" / "boot" / "sitecustomize.py").exists() and (site / "headwater" / "py.typed").exists()

    program = events.program("""
        import importlib, pkgutil, headwater
        for module in pkgutil.walk_packages(headwater.__path__, "headwater."):
            if not module.name.startswith("headwater.integrations.frameworks."):
                importlib.import_module(module.name)
        headwater.instrument()
        headwater.emit("step", source=headwater.__file__)
    """)
    # -S hides every installed package, which leaves the wheel and the two links.
    assert events.python("-S", program, PYTHONPATH=site).stderr == ""
    assert events.one("step")["source"].startswith(str(site))
