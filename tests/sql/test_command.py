import csv
import io
import json
import sys
import threading

import pytest

from headwater_pipeline.cli.main import main
from headwater_pipeline.client import server as client
from headwater_pipeline.queries import sql
from tests.support.pages import browse

TEN = "SELECT arrayJoin(range(10)) AS n ORDER BY n DESC"
ODD = "SELECT '\\x1b[2J[bold]a,\"b\"\\nc' AS text, NULL AS nothing, [1, 2] AS list, true AS flag"


@pytest.fixture
def ask(store, monkeypatch, capsys):
    """Runs the command against the real routes. Gives its exit code, output and errors."""
    monkeypatch.setattr(client.httpx, "Client", lambda **_: browse(store, read_token="reader", write_token="writer"))

    def run(*arguments, token="reader"):
        return main(["sql", "--token", token, *map(str, arguments)]), *capsys.readouterr()

    return run


def test_a_table_is_aligned_by_width_on_screen(ask):
    query = "SELECT arrayJoin(['日本語', 'a']) AS name, length(name) * 20 AS n"
    assert ask(query) == (0, "name      n\n------  ---\n日本語  180\na        20\n(2 rows)\n", "")
    assert ask("SELECT agent FROM runs")[1] == "agent\n-----\n(0 rows)\n"


def test_text_is_escaped_in_a_table_and_exact_for_programs(ask):
    assert '\\x1b[2J[bold]a,"b"\\nc  ' in ask(ODD)[1]
    text = '\x1b[2J[bold]a,"b"\nc'
    assert json.loads(ask(ODD, "--json")[1])["rows"] == [{"text": text, "nothing": None, "list": [1, 2], "flag": True}]
    rows = list(csv.reader(io.StringIO(ask(ODD, "--csv")[1])))
    assert rows == [["text", "nothing", "list", "flag"], [text, "", "[1,2]", "true"]]


def test_csv_is_utf8_in_an_ascii_locale(ask, monkeypatch):
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, "ascii"))
    ask("SELECT 'é' AS a", "--csv")
    assert written.getvalue() == "a\r\né\r\n".encode()


def test_a_cut_is_reported(ask):
    code, out, err = ask(TEN, "--limit", 3, "--json")
    assert (code, json.loads(out)["rows"], json.loads(out)["truncated"]) == (0, [{"n": 9}, {"n": 8}, {"n": 7}], True)
    assert "cut at 3 rows" in err
    assert ask(TEN, "--limit", 10)[2] == ""


def test_totals_are_the_last_row(ask):
    query = "SELECT arrayJoin(['a', 'b']) AS k, count() AS n GROUP BY k WITH TOTALS ORDER BY k"
    assert ask(query, "--csv")[1].split() == ["k,n", "a,1", "b,1", ",2"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_query_comes_from_a_file_or_standard_input(ask, tmp_path, monkeypatch, encoding):
    saved = "-- A comment\r\nSELECT 'é' AS a;\r\n".encode(encoding)
    (tmp_path / "my query.sql").write_bytes(saved)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved)))
    for source in ([tmp_path / "my query.sql"], ["--file", tmp_path / "my query.sql"], ["-"]):
        assert ask(*source, "--csv") == (0, "a\r\né\r\n", "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["SELECT outcom FROM runs"], "Maybe you meant: ['outcome']"),
        (["SELECT * FROM run"], "'run' is not one of the views"),
        (["SELECT cuont() FROM runs"], "'cuont' does not exist"),
        (["SELEC 1"], "Syntax error"),
        (["DELETE FROM runs WHERE 1"], "read-only"),
        ([" "], "empty"),
        (["-- only a comment "], "Empty query"),
        (["missing.sql"], "missing.sql: No such file"),
        (["SELECT 1" + " " * 16_000], "16,000 bytes"),
        (["SELECT 1", "--limit", 0], "limit must be"),
    ],
)
def test_a_mistake_is_named_in_one_line(ask, arguments, cause):
    code, out, err = ask(*arguments)
    assert (code, out, cause in err, err.count("\n"), "readonly" in err) == (2, "", True, 1, False), err


def test_it_needs_the_read_token(ask):
    code, _, err = ask("SELECT 1", token="wrong")
    assert (code, "read token" in err) == (2, True)


def test_a_query_that_gets_no_turn_is_told_to_retry(store, monkeypatch):
    monkeypatch.setattr(sql, "_turns", threading.Semaphore(0))
    monkeypatch.setattr(sql, "_MAX_WAIT", 0)
    reply = browse(store).get("/api/sql", params={"q": "SELECT 1"})
    assert (reply.status_code, "retry-after" in reply.headers) == (429, True)
