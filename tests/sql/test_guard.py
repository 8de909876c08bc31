"""Each way out of the views is aimed at a file, a table or a loopback server that the test made."""

import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from headwater_pipeline.queries import sql
from headwater_pipeline.queries.errors import BadQuery
from headwater_pipeline.queries.sql import run_sql
from headwater_pipeline.store import Store, StoreError
from tests.support.clickhouse_stand_in import USER, stand_in
from tests.support.processes import free_port

PRIVATE = "private-4711"
ENDLESS = "SELECT count() FROM (SELECT arrayJoin(range(100000)) AS a) AS x, (SELECT arrayJoin(range(100000)) AS b) AS y"
ENDLESS += " WHERE sipHash64(a, b) = 1"

REFUSED = {
    "SELECT * FROM file('{file}', LineAsString)": "table functions",
    "SELECT * FROM url('{url}', LineAsString)": "table functions",
    "SELECT * FROM runs, (SELECT * FROM /* runs */ `url`('{url}', LineAsString)) AS u": "table functions",
    "WITH t AS (SELECT * FROM file('{file}', LineAsString)) SELECT 1 UNION ALL SELECT 2 FROM t": "table functions",
    "SELECT * FROM merge('elsewhere', '.*')": "table functions",
    "SELECT * FROM (EXPLAIN SELECT * FROM url('{url}'))": "table functions",
    "SELECT 1 IN url('{url}', LineAsString)": "'url' is not allowed",
    "WITH format(CSV, '1') AS runs SELECT 1 IN runs": "'format' is not allowed",
    "SELECT * FROM '{file}'": "not one of the views",
    "SELECT * FROM default.`{file}`": "not one of the views",
    "SELECT 'x' IN `{file}`": "not one of the views",
    "SELECT file('{file}')": "'file' is not allowed",
    "SELECT * APPLY file FROM (SELECT '{file}')": "'file' is not allowed",
    "SELECT * APPLY (x -> file(x)) FROM (SELECT '{file}')": "'file' is not allowed",
    "SELECT * REPLACE (file('{file}') AS a) FROM (SELECT '' AS a)": "'file' is not allowed",
    "SELECT count() OVER (PARTITION BY file('{file}'))": "'file' is not allowed",
    "SELECT 1 AS x ORDER BY x WITH FILL TO length(file('{file}'))": "'file' is not allowed",
    "SELECT * APPLY topK(length(file('{file}'))) FROM (SELECT 1)": "'file' is not allowed",
    "SELECT 1 LIMIT length(file('{file}'))": "'file' is not allowed",
    "SELECT arrayMap(file, ['{file}'])": "'file' is not allowed",
    "WITH file AS f SELECT arrayMap(f, ['{file}'])": "'file' is not allowed",
    "SELECT arrayMap(peekIf, ['{file}'])": "not allowed",
    "SELECT arrayReduce('file', ['{file}'])": "aggregate function",
    "SELECT dictGet('elsewhere.words', 'word', 1)": "not allowed",
    "SELECT joinGet('elsewhere.notes', 'line', 1)": "not allowed",
    "SELECT hasColumnInTable('elsewhere', 'notes', 'line')": "not allowed",
    "SELECT getSetting('readonly')": "not allowed",
    "SELECT peekIf('{file}')": "not allowed",
    "SELECT * FROM elsewhere.notes": "not one of the views",
    "SELECT * FROM system.tables": "not one of the views",
    "SELECT * FROM events_stored": "not one of the views",
    "SELECT * FROM added": "not one of the views",
    "SELECT 'x' GLOBAL NOT IN elsewhere.notes": "not one of the views",
    "SELECT nullIn('x', added)": "not one of the views",
    "WITH elsewhere.notes AS runs SELECT 'x' IN runs": "may not read",
    "SELECT * FROM (WITH added AS (SELECT 1) SELECT 1) AS a, added": "may not read",
    "SELECT 1 INTO OUTFILE '{out}'": "INTO OUTFILE",
    "SELECT 1 FORMAT CSV": "FORMAT",
    "SELECT 1 SETTINGS readonly = 0": "SETTINGS",
    "SELECT * FROM (SELECT 1 SETTINGS max_execution_time = 0)": "SETTINGS",
    "(SELECT 1) SETTINGS max_execution_time = 0": "SETTINGS",
    "SELECT 1; DROP TABLE elsewhere.notes": "Multi-statements",
    "SELECT 1) UNION ALL (SELECT file('{file}')": "Syntax error",
    "SELECT * FROM {{name:Identifier}}": "not one of the views|not allowed|only SELECT",
    "INSERT INTO FUNCTION file('{out}') SELECT 1": "only SELECT",
    "CREATE TABLE made (line String) ENGINE = URL('{url}', LineAsString)": "only SELECT",
    "DROP TABLE elsewhere.notes": "only SELECT",
    "SET readonly = 1": "only SELECT",
    "USE elsewhere": "only SELECT",
    "EXPLAIN SELECT * FROM url('{url}')": "only SELECT",
    "DESCRIBE url('{url}')": "only SELECT",
    "DESCRIBE added": "not one of the views",
    "SHOW TABLES FROM elsewhere": "only SELECT",
}

ALLOWED = {
    "select COUNT(*) from runs; -- none yet": [0],
    "SELECT count() FROM headwater.findings AS f LEFT JOIN runs AS r USING (run_id)": [0],
    "SELECT 'file(''x''); DROP {a:String} %s \\\\ FORMAT CSV'": ["file('x'); DROP {a:String} %s \\ FORMAT CSV"],
    "SELECT 1 AS `url\n(x)`, 'é\\n\\0', NULL, 18446744073709551615, 1 / 0": [1, "é\n\0", None, 2**64 - 1, None],
    "WITH t AS (SELECT 1 AS x) SELECT 1 IN t, 2 NOT IN (SELECT x FROM t), 1 IN (1, 2), 3 IN [1]": [1, 1, 1, 0],
    "WITH RECURSIVE t AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM t WHERE n < 4) SELECT sum(n) FROM t": [10],
    "SELECT sumIf(1, 1), uniqExactArrayIf([1, 2], 1), count(DISTINCT 1), quantile(0.5)(3), median(2)": [1, 2, 1, 3, 2],
    "SELECT row_number() OVER (), rank() OVER w, lagInFrame(5) OVER w, lag(5) OVER w WINDOW w AS ()": [1, 1, 0, 0],
    "SELECT CASE 1 WHEN 1 THEN 'a' END, '1'::Int8, 'ab' LIKE 'a%', now() - INTERVAL 1 DAY < now()": ["a", 1, 1, 1],
    "SELECT arrayMap(x -> x * 2, [1]), map('a', 1)['a'], (1, 2).2, EXISTS (SELECT 1), isNaN(1)": [[2], 1, 2, 1, 0],
    "SELECT * EXCEPT b APPLY toString FROM (SELECT 1 AS a, 2 AS b)": ["1"],
    "SELECT 1 INTERSECT SELECT 1": [1],
    "SELECT 1 AS a, 1 AS b, JSONExtractString('{\"a\": \"x\"}', 'a'), printf('%s!', 'y')": [1, 1, "x", "y!"],
}


@pytest.fixture(scope="module")
def outside(session_store, tmp_path_factory):
    """Things that the engine can reach, and a query must not."""
    folder, requests = tmp_path_factory.mktemp("outside"), []
    (folder / "private.csv").write_text(PRIVATE)

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.requestline)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        places = {"file": folder / "private.csv", "out": folder / "out.csv"}
        session_store.command("CREATE DATABASE elsewhere")
        session_store.command(f"CREATE TABLE elsewhere.notes ENGINE = Memory AS SELECT '{PRIVATE}' AS line")
        session_store.command(f"CREATE TABLE added (line String) ENGINE = File(LineAsString, '{places['file']}')")
        session_store.command("CREATE FUNCTION peekIf AS path -> file(path)")
        yield places | {"url": f"http://127.0.0.1:{server.server_port}/", "requests": requests}
        server.shutdown()
    for made in ("FUNCTION peekIf", "TABLE added", "DATABASE elsewhere"):
        session_store.command(f"DROP {made}")


def test_the_engine_alone_would_read_the_file(session_store, outside):
    assert session_store.query(f"SELECT file('{outside['file']}') AS text") == [{"text": PRIVATE}]


@pytest.mark.parametrize("query", REFUSED)
def test_a_way_out_is_refused(session_store, outside, query):
    with pytest.raises(BadQuery, match=REFUSED[query]) as refusal:
        run_sql(session_store, query.format(**outside))
    assert PRIVATE not in str(refusal.value)
    assert (outside["requests"], outside["out"].exists()) == ([], False)
    assert session_store.query("SELECT line FROM elsewhere.notes") == [{"line": PRIVATE}]


@pytest.mark.parametrize("query", ALLOWED)
def test_ordinary_sql_is_answered(store, query):
    assert [list(row.values()) for row in run_sql(store, query).rows] == [ALLOWED[query]]


def test_a_damaged_query_is_answered_or_explained(session_store, outside):
    chance, refusals = random.Random(1), 0
    for query in chance.choices(list(ALLOWED), k=30):
        cut = chance.randrange(len(query))
        try:
            run_sql(session_store, query[:cut] + chance.choice("'`\"();\\\0\n{%é") + query[cut + 1 :])
        except BadQuery as error:
            refusals += 1
            assert str(error) and "DB::Exception" not in str(error)
    assert refusals > 15


@pytest.mark.parametrize(
    ("limit", "query", "advice"),
    [
        ({"max_execution_time": 0.2}, ENDLESS, "out of time"),
        ({"max_memory_usage": 10**7}, "SELECT uniqExact(toString(arrayJoin(range(3000000))))", "too much memory"),
        ({"max_result_bytes": 10**4}, "SELECT repeat(toString(arrayJoin(range(100))), 1000)", "too large"),
    ],
)
def test_a_limit_stops_the_query_and_stays_off_the_pool(session_store, monkeypatch, limit, query, advice):
    changed = "SELECT name, value FROM system.settings WHERE changed ORDER BY name"
    before = session_store.query(changed)
    monkeypatch.setattr(sql, "_LIMITS", sql._LIMITS | limit)
    with pytest.raises(BadQuery, match=advice):
        run_sql(session_store, query)
    assert session_store.query(changed) == before


def test_the_engine_is_read_only_for_that_query_alone(session_store):
    assert sql._fetch(session_store, "SELECT getSetting('readonly') AS value", 1).rows == [{"value": 1}]
    assert session_store.query("SELECT getSetting('readonly') AS value") == [{"value": 0}]


def test_the_same_holds_over_http(tmp_path, outside):
    port = free_port()
    store = Store.at_url(f"http://{USER}:word@127.0.0.1:{port}/watch")
    with stand_in(port, tmp_path / "engine", "word"):
        assert run_sql(store, "SELECT count() AS n,\n'a\\\\b' AS text FROM watch.runs").rows == [
            {"n": 0, "text": "a\\b"}
        ]
        for query in ("SELECT file('{file}')", "SELECT * FROM url('{url}')", "SELECT 1 INTO OUTFILE '{out}'"):
            with pytest.raises(BadQuery, match="not allowed"):
                run_sql(store, query.format(**outside))
        with pytest.raises(BadQuery, match="outcom") as mistake:
            run_sql(store, "SELECT outcom FROM runs")
    assert (str(port) in str(mistake.value), outside["requests"]) == (False, [])
    with pytest.raises(StoreError):
        run_sql(store, "SELECT 1")
