import os

import pytest
from hypothesis import HealthCheck, settings

from headwater_pipeline.compiled import use_compiled

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support", "tests.pipeline.traffic")

# A developer's own settings must not send test events anywhere.
for name in [name for name in os.environ if name.startswith(("HEADWATER_", "AGENT_PULSE_"))]:
    del os.environ[name]


def pytest_addoption(parser):
    parser.addoption("--compiled", action="store_true", help="test the compiled modules in place of their source")


def pytest_configure(config):
    if config.getoption("compiled") and (why_not := use_compiled()) and os.environ.get("CI"):
        raise pytest.UsageError(why_not)


def pytest_collection_modifyitems(config, items):
    """Files that start servers go first, so that a parallel run does not end waiting for one."""
    if config.getoption("compiled"):
        # Compiled code has its constants built in, so it cannot be patched.
        items[:] = [item for item in items if "monkeypatch" not in item.fixturenames]
        for item in items if use_compiled() else ():
            item.add_marker(pytest.mark.skip(reason=use_compiled()))
    slow = {item.path for item in items if item.get_closest_marker("servers")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session")
def session_store(tmp_path_factory):
    """The one chDB directory that a process can have open."""
    from headwater_pipeline.store import Store

    store = Store.embedded(tmp_path_factory.mktemp("chdb"))
    yield store
    store.close()


@pytest.fixture
def store(session_store):
    filled = session_store.query(
        "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree' "
        "AND total_rows > 0 AND name != 'schema_migrations'"
    )
    for table in filled:
        session_store.command(f"TRUNCATE TABLE {table['name']}")
    return session_store


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """HOST:PORT of a real broker."""
    from tests.support.kafka import kafka_server

    with kafka_server(tmp_path_factory.mktemp("kafka")) as address:
        yield address
