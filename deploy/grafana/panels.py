"""Queries, panels and variables, as the dashboards use them."""

from dataclasses import dataclass

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.runtime import UnknownDataquery
from grafana_foundation_sdk.models import common as common_models
from grafana_foundation_sdk.models import dashboard as models

PROMETHEUS = common_models.DataSourceRef("prometheus", "headwater-prometheus")
CLICKHOUSE = common_models.DataSourceRef("grafana-clickhouse-datasource", "headwater-clickhouse")
# The plugin's backend reads the result's shape from `format`, and its editor from `queryType`.
_FORMATS = {"timeseries": 0, "table": 1}

Panel = Builder[models.Panel]


def chosen(variable: str) -> str:
    """SQL for a variable's value. Grafana's `sqlstring` leaves backslashes alone, which ClickHouse reads as escapes."""
    return f"decodeURLComponent('${{{variable}:percentencode}}')"


@dataclass
class Sql(Builder[UnknownDataquery]):
    text: str
    shape: str = "timeseries"

    def build(self) -> UnknownDataquery:
        return UnknownDataquery(
            {
                "refId": "A",
                "datasource": CLICKHOUSE,
                "pluginVersion": "4.14.0",
                "editorType": "sql",
                "queryType": self.shape,
                "format": _FORMATS[self.shape],
                "rawSql": " ".join(self.text.split()),
            }
        )


def promql(expression: str, ref: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(PROMETHEUS).ref_id(ref).expr(expression)


def number(title: str, expression: str, unit: str = "short", red_from: float | None = None) -> Panel:
    steps = [models.Threshold(None, "text")] + ([models.Threshold(red_from, "red")] if red_from else [])
    return (
        stat.Panel()
        .title(title)
        .datasource(PROMETHEUS)
        .with_target(promql(expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .unit(unit)
        .span(6)
        .height(4)
    )


def graph(title: str, unit: str, series: dict[str, str], span: int = 12) -> Panel:
    """`series` maps a legend to its PromQL."""
    targets = [
        promql(expression, chr(ord("A") + position)).legend_format(legend).range()
        for position, (legend, expression) in enumerate(series.items())
    ]
    return _timeseries(title, unit).datasource(PROMETHEUS).targets([*targets]).span(span)


def sql_graph(title: str, unit: str, columns: str, source: str, time: str = "ts") -> Panel:
    """`columns` by interval. One named `series` splits the others. `source` is a view and its WHERE clause."""
    sql = f"SELECT $__timeInterval({time}) AS time, {columns} FROM {source} AND $__timeFilter({time}) "
    panel = _timeseries(title, unit).datasource(CLICKHOUSE).interval("1m")
    if " AS series" in columns:
        panel.display_name("${__field.labels.series}")
    return panel.with_target(Sql(sql + "GROUP BY ALL ORDER BY time"))


def sql_table(title: str, sql: str, span: int = 24, links: dict[str, str] | None = None, height: int = 8) -> Panel:
    """`links` maps a column to the URL that its cells open."""
    panel = table.Panel().title(title).datasource(CLICKHOUSE).with_target(Sql(sql, "table")).span(span).height(height)
    for column, url in (links or {}).items():
        panel.override_by_name(column, [models.DynamicConfigValue("links", [{"title": "Open", "url": url}])])
    return panel


def choice(name: str, sql: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.replace("_", " ").capitalize())
        .datasource(CLICKHOUSE)
        .query(sql)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def _timeseries(title: str, unit: str) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(common_models.LegendPlacement.BOTTOM)
    return timeseries.Panel().title(title).unit(unit).legend(legend).span(12).height(8)
