"""What a program can be written against: Python names, flags, routes, views and metrics.

python -m tests.formats.surface FILE      once for each release, in a checkout of it
"""

import argparse
import importlib
import inspect
import json
import re
import sys
import tempfile
from pathlib import Path

import headwater
from headwater_pipeline.cli.main import COMMANDS
from headwater_pipeline.web.app import create_app
from headwater_pipeline.web.guard import Access
from headwater_pipeline.web.services import Services
from tests.support.processes import serving, wait_for

DOCUMENTED = (
    "headwater_pipeline.analysis.analyze",
    "headwater_pipeline.checking.check_log",
    "headwater_pipeline.files.read_events",
    "headwater_processors.liveness.evaluate",
    "headwater_schemas.decoding.decode_lines",
    "headwater_schemas.rules.parse_rules",
    "headwater_schemas.times.parse_time",
)


def python_names():
    for path in (*DOCUMENTED, *(f"headwater.{name}" for name in headwater.__all__)):
        module, _, name = path.rpartition(".")
        value = getattr(importlib.import_module(module), name)
        yield path
        if inspect.isfunction(value):
            for place, each in enumerate(inspect.signature(value).parameters.values()):
                is_positional = each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
                yield f"{path}({place if is_positional else '*'}: {each.name})"


def flags():
    for command in COMMANDS:
        yield command
        if command not in ("run", "replay"):
            parser = argparse.ArgumentParser()
            importlib.import_module(f"headwater_pipeline.cli.{command}").configure(parser)
            yield from (f"{command} {flag}" for action in parser._actions for flag in action.option_strings)


def routes():
    app = create_app(Services(None, None), Access(None, None, (), ()), 1)
    while not hasattr(app, "routes"):
        app = app.app
    for route in app.routes:
        yield from (
            f"{method} {re.sub('{.*?}', '{}', route.path)}" for method in getattr(route, "methods", None) or "*"
        )


def served(home):
    with serving(home) as api:
        for view in api.get("/api/sql", params={"q": "show tables"}).json()["rows"]:
            columns = api.get("/api/sql", params={"q": f"desc {view['name']}"}).json()["rows"]
            yield from (f"view {view['name']}.{column['name']} {column['type']}" for column in columns)
        wait_for(lambda: "headwater_store_readable 1" in api.get("/metrics").text, what="the store's gauges")
        yield from (f"metric {each}" for each in re.findall(r"# TYPE (headwater_\S+ \w+)", api.get("/metrics").text))


def surface(home):
    return sorted({*python_names(), *flags(), *routes(), *served(home)})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        Path(sys.argv[1]).write_text(json.dumps(surface(Path(directory)), indent=0))
