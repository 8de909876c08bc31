apiVersion: 1

providers:
  - name: headwater
    folder: Headwater
    type: file
    options:
      path: /etc/grafana/dashboards
