apiVersion: 1

# The dashboards and alert rules name these by uid.
datasources:
  - name: Prometheus
    uid: headwater-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 15s

  - name: ClickHouse
    uid: headwater-clickhouse
    type: grafana-clickhouse-datasource
    jsonData:
      host: clickhouse
      port: 9000
      protocol: native
      username: grafana
      defaultDatabase: headwater
    secureJsonData:
      password: $GRAFANA_CLICKHOUSE_PASSWORD
