<!-- Grafana's user can read Headwater's database and nothing else: no writes, files or URLs. -->
<clickhouse>
    <profiles>
        <grafana>
            <!-- Not 1: the plugin sets max_execution_time on each query. -->
            <readonly>2</readonly>
        </grafana>
    </profiles>
    <users>
        <grafana>
            <password from_env="GRAFANA_CLICKHOUSE_PASSWORD"/>
            <networks><ip>::/0</ip></networks>
            <profile>grafana</profile>
            <grants><query>GRANT SELECT ON headwater.*</query></grants>
        </grafana>
    </users>
</clickhouse>
