# The whole of Headwater on one machine: deploy/make-env && docker compose up --build --wait
#
# Every port is published on loopback only. Tokens and passwords come from .env, which deploy/make-env writes.
# docs/deploy.md lists the variables.
name: headwater

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

x-headwater: &headwater
  <<: *service
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  stop_grace_period: 30s

services:
  kafka:
    <<: *service
    image: apache/kafka:4.3.1
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # Headwater creates its topics. One that a producer created first would have the wrong settings.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 20s
      timeout: 20s

  clickhouse:
    <<: *service
    image: clickhouse/clickhouse-server:26.8.34.13-alpine
    environment:
      CLICKHOUSE_DB: headwater
      CLICKHOUSE_USER: headwater
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?run deploy/make-env}
      GRAFANA_CLICKHOUSE_PASSWORD: ${GRAFANA_CLICKHOUSE_PASSWORD:?run deploy/make-env}
    ulimits:
      nofile: 262144
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./deploy/clickhouse/grafana.xml:/etc/clickhouse-server/users.d/grafana.xml:ro
      - ./deploy/clickhouse/logs.xml:/etc/clickhouse-server/config.d/logs.xml:ro
    healthcheck:
      <<: *health
      # By name: during its first start the image runs a server that listens on loopback only.
      test: [CMD, wget, -q, -O, /dev/null, "http://clickhouse:8123/ping"]

  worker:
    <<: *headwater
    command:
      - worker
      - --kafka=kafka:19092
      - --rules=/etc/headwater/rules.yml
      - --metrics-host=0.0.0.0
      - --metrics-port=8471
      - --alertmanager=http://alertmanager:9093
    # The secrets that the rules' destinations name.
    env_file:
      - {path: destinations.env, required: false}
    environment:
      HEADWATER_PUBLIC_URL: &public-url ${HEADWATER_PUBLIC_URL:-http://localhost:8470}
      HEADWATER_WEBHOOK_URL: ${HEADWATER_WEBHOOK_URL:-}
      HEADWATER_HEARTBEAT_URL: ${HEADWATER_HEARTBEAT_URL:-}
    # The directory, not the file: an editor replaces a file, and a mount of it would keep the old one.
    volumes:
      - ./deploy/rules:/etc/headwater:ro
    deploy:
      replicas: ${HEADWATER_WORKERS:-2}
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8471/metrics', timeout=8)"]

  serve:
    <<: *headwater
    command:
      - serve
      - --kafka=kafka:19092
      - --host=0.0.0.0
      - --grpc-port=4317
    ports:
      - 127.0.0.1:8470:8470
      - 127.0.0.1:4317:4317
    environment:
      HEADWATER_CLICKHOUSE: http://headwater:${CLICKHOUSE_PASSWORD:?run deploy/make-env}@clickhouse:8123/headwater
      HEADWATER_WRITE_TOKEN: ${HEADWATER_WRITE_TOKEN:?run deploy/make-env}
      HEADWATER_READ_TOKEN: &read-token ${HEADWATER_READ_TOKEN:?run deploy/make-env}
      HEADWATER_ALLOWED_HOSTS: serve,${HEADWATER_ALLOWED_HOSTS:-}
      HEADWATER_PUBLIC_URL: *public-url
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8470/readyz', timeout=8)"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    configs:
      - source: read-token
        target: /run/headwater/read-token
    volumes:
      - prometheus:/prometheus
      - ./deploy/prometheus:/etc/prometheus:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://localhost:9093
    ports:
      - 127.0.0.1:9093:9093
    volumes:
      - alertmanager:/alertmanager
      - ./deploy/alertmanager:/etc/alertmanager:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?run deploy/make-env}
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource@4.14.0
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GRAFANA_CLICKHOUSE_PASSWORD: ${GRAFANA_CLICKHOUSE_PASSWORD:?run deploy/make-env}
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

configs:
  read-token:
    content: *read-token

volumes:
  kafka:
  clickhouse:
  prometheus:
  alertmanager:
  grafana:
