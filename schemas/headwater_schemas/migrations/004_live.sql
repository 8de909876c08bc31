-- Every status that the agents stage put out, for live charts.
CREATE TABLE IF NOT EXISTS agent_series_stored (
    project LowCardinality(String),
    agent String,
    at DateTime64(6, 'UTC'),
    last_seen DateTime64(6, 'UTC'),
    state LowCardinality(Nullable(String)),
    state_since Nullable(DateTime64(6, 'UTC')),
    open_streams UInt32,
    token_rate Nullable(Float64),
    rate_low Nullable(Float64),
    rate_high Nullable(Float64),
    ttft_ms Nullable(Float64),
    token_gap_ms Nullable(Float64),
    tool Nullable(String),
    progress Nullable(Float64),
    errors UInt64,
    health_before_findings Nullable(Float64),
    health_rate Nullable(Float64),
    health_stability Nullable(Float64),
    health_latency Nullable(Float64),
    health_errors Nullable(Float64),
    hallucination_risk Nullable(Float64),
    error_rate Nullable(Float64),
    latency_trend Nullable(Float64),
    stored_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(stored_at)
PARTITION BY toStartOfHour(at)
ORDER BY (project, agent, at)
TTL toDateTime(stored_at) + INTERVAL 6 HOUR
SETTINGS ttl_only_drop_parts = 1;

-- The latest status of each agent. A status that is written twice replaces itself.
CREATE TABLE IF NOT EXISTS agents_stored AS agent_series_stored
ENGINE = ReplacingMergeTree(at)
PARTITION BY tuple()
ORDER BY (project, agent)
TTL toDateTime(stored_at) + INTERVAL 30 DAY
SETTINGS ttl_only_drop_parts = 0;

CREATE MATERIALIZED VIEW IF NOT EXISTS agents_feed TO agents_stored AS SELECT * FROM agent_series_stored;

CREATE VIEW IF NOT EXISTS agents AS (SELECT * FROM agents_stored FINAL)
COMMENT 'The latest status of each agent, as of `at`: state, token rate and the parts of its health.';

CREATE VIEW IF NOT EXISTS agent_series AS (SELECT * FROM agent_series_stored FINAL)
COMMENT 'The statuses of each agent over the last six hours, about one a second while it streams.';
