"""The dashboards. History comes from ClickHouse, so that backfill shows; the present comes from Prometheus."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, DashboardLinkType, VariableHide

from deploy.grafana.panels import Panel, choice, chosen, graph, number, sql_graph, sql_table
from headwater_pipeline.queries.costs import DIMENSIONS
from headwater_pipeline.queries.incidents import NOTIFYING

PROJECT = f"project = {chosen('project')}"
AGENT = f"{PROJECT} AND agent = {chosen('agent')}"
ENDED = f"runs WHERE {PROJECT} AND outcome NOT IN ('open', 'unfinished')"
CALLS = f"events WHERE {PROJECT} AND type = 'llm_call'"
HANDOFF = "concat(sender, ' → ', receiver)"

FINDING_LINK = {"id": "${headwater:raw}/findings/${__value.raw}"}
INCIDENT_LINK = {"id": "${headwater:raw}/incidents/${__value.raw}"}
AGENT_LINK = {
    "agent": "/d/headwater-agent?${project:queryparam}&var-agent=${__value.raw:percentencode}&${__url_time_range}"
}


def _board(name: str, title: str, panels: list[Panel], *variables: dashboard.QueryVariable) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("Headwater").type(DashboardLinkType.DASHBOARDS).tags(["headwater"])
    address = dashboard.TextBoxVariable("headwater").default_value("http://localhost:8470")
    board = (
        dashboard.Dashboard(f"Headwater: {title}")
        .uid(f"headwater-{name}")
        .tags(["headwater"])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .link(others.include_vars(True).keep_time(True))
        .variables([*variables, address.hide(VariableHide.HIDE_VARIABLE)])
    )
    for position, panel in enumerate(panels, 1):
        panel.build().id_val = position
        board.with_panel(panel)
    return board


def _project() -> dashboard.QueryVariable:
    return choice("project", "SELECT project FROM projects ORDER BY last_active DESC")


def _gauge(name: str, labels: str = 'project="$project"') -> str:
    """Two processes can report the same series: `serve` replicas always, and workers during a rebalance."""
    return f"max without (instance, job) (headwater_{name}{{{labels}}})"


def _findings(title: str, where: str) -> Panel:
    return sql_table(
        title,
        f"""SELECT severity, code, agent, detail, opened_at, resolved_at, id FROM findings WHERE {where}
        ORDER BY resolved_at IS NOT NULL, indexOf(['alert', 'warn', 'info'], severity), impact DESC, opened_at DESC
        LIMIT 200""",
        links=FINDING_LINK,
    )


def _incidents(title: str, where: str) -> Panel:
    return sql_table(
        title,
        f"""SELECT severity, state, concat(latest_cause.kind, ' ', latest_cause.name) AS cause, latest_text AS text,
        opened_at, resolved_at, id FROM incidents WHERE {PROJECT} AND {where}
        ORDER BY resolved_at IS NOT NULL, severity != 'alert', opened_at DESC LIMIT 200""",
        links=INCIDENT_LINK,
    )


def incidents() -> dashboard.Dashboard:
    def open_incidents(severity: str) -> str:
        labels = f'project="$project", severity="{severity}"'
        return f"sum({_gauge('incidents_open', labels)}) or 0 * max(headwater_findings_open_by_severity)"

    def rate(metric: str, kind: str, by: str = "name", more: str = "") -> str:
        return f'sum by ({by}) (rate(headwater_{metric}{{project="$project", kind="{kind}"{more}}}[$__rate_interval]))'

    told = f"arrayCount(line -> JSONExtractString(line, 'action') IN {NOTIFYING}, JSONExtractArrayRaw(history))"
    panels = [
        number("Open alerts", open_incidents("alert"), red_from=1),
        number("Open warnings", open_incidents("warn")),
        sql_table(
            "Notifications, and how many were false",
            f"""SELECT count() AS incidents, sum({told}) AS sent, sumIf({told}, state = 'false_alarm') AS false_alarms
            FROM incidents WHERE {PROJECT} AND $__timeFilter(opened_at)""",
            12,
            height=4,
        ),
        _incidents("Incidents", "(resolved_at IS NULL OR resolved_at >= $__fromTime)"),
    ]
    for kind in ("provider", "model", "tool"):
        calls, failed = rate("calls_total", kind), rate("calls_total", kind, more=', status="error"')
        slow = f"histogram_quantile(0.95, {rate('call_seconds_bucket', kind, 'name, le')})"
        panels += [
            graph(f"Calls by {kind}", "cps", {"{{name}}": calls}, 8),
            graph(f"Failed calls by {kind}", "percentunit", {"{{name}}": f"{failed} / {calls}"}, 8),
            graph(f"Time of a call by {kind}, p95", "s", {"{{name}}": slow}, 8),
        ]
    return _board("incidents", "incidents", panels, _project())


def fleet() -> dashboard.Dashboard:
    def open_findings(severity: str) -> str:
        labels = f'project="$project", severity="{severity}"'
        return f"sum({_gauge('findings_open', labels)}) or 0 * max(headwater_findings_open_by_severity)"

    runs = _gauge("recent_runs")
    agents = f"""SELECT agent, state, open_streams, round(token_rate) AS tokens_a_second, last_seen
        FROM agents WHERE {PROJECT} ORDER BY agent LIMIT 2000"""
    panels = [
        number("Open alerts", open_findings("alert"), red_from=1),
        number("Open warnings", open_findings("warn")),
        number("Recent runs", f"sum({runs})"),
        number("Recent success", f"sum({_gauge('recent_task_success_ratio')} * {runs}) / sum({runs})", "percentunit"),
        _incidents("Open incidents", "resolved_at IS NULL"),
        _findings("Open findings, most severe first", f"{PROJECT} AND resolved_at IS NULL AND NOT historic"),
        sql_table("Agents", agents, 12, AGENT_LINK),
        graph("Health of the ten worst agents", "short", {"{{agent}}": f"bottomk(10, {_gauge('agent_health')})"}),
        sql_graph("Runs by outcome", "short", "outcome AS series, count() AS runs", ENDED, "filed_at"),
        sql_graph(
            "Task success", "percentunit", "task_type AS series, avg(outcome = 'ok') AS success", ENDED, "filed_at"
        ),
        sql_graph(
            "Run time", "ms", "quantile(0.5)(wall_ms) AS median, quantile(0.95)(wall_ms) AS p95", ENDED, "filed_at"
        ),
        graph("Open findings", "short", {"{{code}}": f"sum by (code) ({_gauge('findings_open')})"}),
    ]
    return _board("fleet", "fleet", panels, _project())


def agent() -> dashboard.Dashboard:
    labels = 'project="$project", agent="$agent"'
    runs = f"run_agents WHERE {AGENT}"
    events = f"events WHERE {AGENT}"
    latency = "quantile(0.5)(latency_ms) AS median, quantile(0.95)(latency_ms) AS p95"
    panels = [
        number("Health", _gauge("agent_health", labels)),
        number("Last seen", f"time() - {_gauge('agent_last_seen_timestamp_seconds', labels)}", "s"),
        number("Open streams", _gauge("agent_open_streams", labels)),
        number("Recent cost", _gauge("recent_agent_cost_usd", labels), "currencyUSD"),
        _findings("Findings", f"{AGENT} AND (resolved_at IS NULL OR resolved_at >= $__fromTime)"),
        sql_graph("Token rate", "short", "avg(token_rate) AS `tokens a second`", f"agent_series WHERE {AGENT}", "at"),
        sql_graph("Events", "short", "type AS series, count() AS events", events),
        sql_graph("Time in a run", "ms", latency, runs, "filed_at"),
        sql_graph(
            "Tokens in a run", "short", "avg(input_tokens) AS input, avg(output_tokens) AS output", runs, "filed_at"
        ),
        sql_table(
            "Models and tools",
            f"""SELECT type, if(type = 'llm_call', model, tool) AS name, count() AS calls,
            countIf(status = 'error') AS errors, round(quantile(0.95)(duration_ms)) AS p95_ms
            FROM {events} AND type IN ('llm_call', 'tool_call') AND $__timeFilter(ts)
            GROUP BY ALL ORDER BY errors DESC, calls DESC LIMIT 200""",
        ),
    ]
    agents = choice("agent", f"SELECT agent FROM agents WHERE {PROJECT} ORDER BY agent")
    return _board("agent", "agent", panels, _project(), agents)


def drift() -> dashboard.Dashboard:
    handoffs = f"run_handoffs WHERE {PROJECT}"
    series = f"drift_series WHERE {PROJECT}"
    panels = [
        sql_table(
            "Drift",
            f"""SELECT severity, JSONExtractString(data, 'root') AS root,
            arrayStringConcat(JSONExtract(data, 'path', 'Array(String)'), ' → ') AS path,
            detail, opened_at, resolved_at, id FROM findings
            WHERE {PROJECT} AND code IN ('agent_drift', 'handoff_drift', 'route_drift')
            AND (resolved_at IS NULL OR resolved_at >= $__fromTime) ORDER BY opened_at DESC LIMIT 200""",
            links=FINDING_LINK,
        ),
        sql_graph(
            "What the detector saw: $metric",
            "short",
            "component AS series, avg(value) AS mean",
            f"{series} AND metric = {chosen('metric')}",
            "ended_at",
        ),
        sql_table(
            "Changes",
            f"""SELECT ts, component, what, before, after FROM changes
            WHERE {PROJECT} AND $__timeFilter(ts) ORDER BY ts DESC LIMIT 200""",
            12,
        ),
        sql_graph(
            "Handoff payload",
            "short",
            f"{HANDOFF} AS series, sum(payload_tokens) / sumIf(count, payload_tokens IS NOT NULL) AS tokens",
            handoffs,
            "filed_at",
        ),
        sql_graph(
            "Handoff wait",
            "ms",
            f"{HANDOFF} AS series, sum(wait_ms) / sumIf(count - unanswered, wait_ms IS NOT NULL) AS wait",
            handoffs,
            "filed_at",
        ),
        sql_table(
            "Handoffs",
            f"""SELECT sender, receiver, sum(count) AS handoffs, sum(unanswered) AS never_answered
            FROM {handoffs} AND $__timeFilter(filed_at) GROUP BY ALL ORDER BY handoffs DESC LIMIT 200""",
        ),
    ]
    metrics = f"SELECT metric FROM {series} AND $__timeFilter(ended_at) GROUP BY metric "
    metrics += "ORDER BY metric != 'output_tokens', metric"
    return _board("drift", "handoffs and drift", panels, _project(), choice("metric", metrics))


def cost() -> dashboard.Dashboard:
    tokens = "sum(input_tokens) AS input, sum(cached_tokens) AS `cached input`, sum(output_tokens) AS output"
    pairs = ", ".join(f"'{name}', toString({name})" for name in DIMENSIONS)
    label = f"map({pairs})[{chosen('label')}]"
    is_now = "ts >= $__fromTime"
    panels = [
        sql_table(
            "Cost by $label, against the period before",
            f"""SELECT {label} AS name, round(sumIf(cost_usd, {is_now}), 4) AS usd,
            round(sumIf(cost_usd, NOT {is_now}), 4) AS usd_before, countIf({is_now}) AS calls,
            countIf({is_now} AND cost_usd IS NULL) AS without_a_price FROM costs WHERE {PROJECT} AND ts <= $__toTime
            AND ts >= $__fromTime - ($__toTime - $__fromTime) GROUP BY name ORDER BY usd DESC LIMIT 200""",
        ),
        sql_graph("Cost by agent", "currencyUSD", "agent AS series, sum(cost_usd) AS cost", CALLS),
        sql_graph("Cost by model", "currencyUSD", "model AS series, sum(cost_usd) AS cost", CALLS),
        sql_graph("Cost of a run", "currencyUSD", "task_type AS series, avg(cost_usd) AS cost", ENDED, "filed_at"),
        sql_graph("Tokens", "short", tokens, CALLS),
        sql_table(
            "By agent and model",
            f"""SELECT agent, model, round(sum(cost_usd), 4) AS usd, count() AS calls,
            countIf(cost_usd IS NULL) AS without_a_price
            FROM {CALLS} AND $__timeFilter(ts) GROUP BY ALL ORDER BY usd DESC LIMIT 200""",
            12,
            AGENT_LINK,
        ),
        sql_table(
            "The dearest runs",
            f"""SELECT run_id, task_type, outcome, round(cost_usd, 4) AS usd, turns
            FROM {ENDED} AND $__timeFilter(filed_at) ORDER BY usd DESC LIMIT 20""",
            12,
        ),
    ]
    labels = choice("label", f"SELECT arrayJoin({list(DIMENSIONS)}) AS label")
    return _board("cost", "cost", panels, _project(), labels)


def pipeline() -> dashboard.Dashboard:
    def rate(counter: str, by: str = "") -> str:
        return f"sum by ({by}) (rate(headwater_{counter}_total[$__rate_interval]))"

    def by_stage(how: str, gauge: str) -> dict[str, str]:
        return {"{{stage}}": f"{how} by (stage) (headwater_{gauge})"}

    ours = '{job=~"headwater-.*"}'
    panels = [
        number("Processes down", f"sum(1 - up{ours})", red_from=1),
        number("Findings are late by", "max(headwater_clock_delay_seconds)", "s", red_from=120),
        number("Store failing for", "max(headwater_sink_stalled_seconds)", "s", red_from=1),
        number("Rules invalid", "1 - min(headwater_rules_valid)", "bool_yes_no", red_from=1),
        graph("Events", "cps", {"accepted": rate("events"), "rejected": rate("rejected")}),
        graph("Rows stored", "rowsps", {"{{table}}": rate("sink_rows", "table")}),
        graph("Clock delay", "s", by_stage("max", "clock_delay_seconds")),
        graph("Consumer lag, in records", "short", by_stage("sum", "consumer_lag")),
        graph("Checkpoint age", "s", by_stage("max", "checkpoint_age_seconds")),
        graph("Checkpoint size", "bytes", by_stage("sum", "checkpoint_bytes")),
        graph("Notifications", "reqps", {"{{destination}} {{outcome}}": rate("notifications", "destination, outcome")}),
        graph("CPU", "percentunit", {"{{instance}}": f"rate(process_cpu_seconds_total{ours}[$__rate_interval])"}),
        graph("Memory", "bytes", {"{{instance}}": f"process_resident_memory_bytes{ours}"}),
        sql_table(
            "Why input was rejected",
            """SELECT project, reason, count() AS inputs, max(arrived) AS latest FROM rejected
            WHERE $__timeFilter(arrived) GROUP BY ALL ORDER BY inputs DESC LIMIT 50""",
            12,
        ),
    ]
    return _board("pipeline", "pipeline", panels).time("now-1h", "now")


def every() -> dict[str, dashboard.Dashboard]:
    return {board.__name__: board() for board in (incidents, fleet, agent, drift, cost, pipeline)}
