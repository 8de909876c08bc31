"""Alert rules over the findings gauges, for teams that page from Grafana and not from the notifier."""

from grafana_foundation_sdk.builders import alerting, expr
from grafana_foundation_sdk.models.alerting import RelativeTimeRange

from deploy.grafana.panels import PROMETHEUS, promql


def _rule(uid: str, title: str, severity: str, expression: str, summary: str, wait: str = "0s") -> alerting.Rule:
    query = (
        alerting.Query("A")
        .datasource_uid(str(PROMETHEUS.uid))
        .relative_time_range(RelativeTimeRange(300, 0))
        .model(promql(expression).instant())
    )
    fires = alerting.Query("B").datasource_uid("__expr__").model(expr.TypeMath().ref_id("B").expression("$A > 0"))
    return (
        alerting.Rule(title)
        .uid(uid)
        .queries([query, fires.relative_time_range(RelativeTimeRange(0, 0))])
        .condition("B")
        .for_val(wait)
        .no_data_state("OK")
        .exec_err_state("Error")
        .labels({"severity": severity})
        .annotations({"summary": summary})
    )


def _findings(severity: str, title: str) -> alerting.Rule:
    # Each worker reports its own partitions, and during a rebalance two may report the same one.
    expression = f'max by (project, agent, code) (headwater_findings_open{{severity="{severity}"}})'
    # Not $labels, which provisioning can take for an environment variable.
    summary = "{{ .Labels.code }}: {{ .Labels.agent }} in {{ .Labels.project }}"
    return _rule(f"headwater-{severity}", title, severity, expression, summary)


def provisioning() -> dict[str, object]:
    """The SDK models Grafana's HTTP API. A provisioning file has the same rules, and names their folder once."""
    down = "absent(headwater_clock_delay_seconds) or vector(0)"
    rules = [
        _findings("alert", "Headwater alert"),
        _findings("warn", "Headwater warning"),
        _rule("headwater-down", "Headwater is down", "alert", down, "Nothing is watching your agents", "1m"),
    ]
    of_the_group = ("folderUID", "orgID", "ruleGroup")
    written = [
        {key: value for key, value in rule.build().to_json().items() if key not in of_the_group} for rule in rules
    ]
    group = {"orgId": 1, "name": "headwater", "folder": "Headwater", "interval": "30s", "rules": written}
    return {"apiVersion": 1, "groups": [group]}
