import re
import time
from pathlib import Path

from headwater_pipeline.demo import history
from headwater_pipeline.queries.sql import run_sql
from tests.support.pages import outputs_of

PAGE = (Path(__file__).parents[2] / "docs" / "sql.md").read_text()


def test_the_page_lists_every_view_and_column(store):
    listed = {
        view: columns.split(", ")
        for view, columns in re.findall(r"^\| `(\w+)` \|.*\|.*\| (.*) \|$", PAGE, re.MULTILINE)
    }
    views = [row["name"] for row in run_sql(store, "show tables").rows]
    stored = store.query("SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'View'")
    assert sorted(row["name"] for row in stored) == views
    assert listed == {view: [row["name"] for row in run_sql(store, f"desc {view}").rows] for view in views}
    for view, columns in listed.items():
        result = run_sql(store, f"SELECT {', '.join(columns)} FROM {view}")
        assert [column.name for column in result.columns] == columns


def test_every_worked_query_gives_rows_on_the_demo(store):
    store.insert_outputs(outputs_of(history(time.time(), hours=2)))
    queries = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL) + re.findall(r'(?:sql|echo) "(.*?)"', PAGE)
    assert len(queries) >= 15
    for query in queries:
        result = run_sql(store, query)
        assert any(all(value is not None for value in row.values()) for row in result.rows), query
