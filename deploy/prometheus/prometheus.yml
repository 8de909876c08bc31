# For docker-compose.yml. The rules rely on the two job names.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: headwater-worker
    # One address for each replica.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 8471
        refresh_interval: 10s

  - job_name: headwater-serve
    authorization:
      credentials_file: /run/headwater/read-token
    static_configs:
      - targets: [serve:8470]
