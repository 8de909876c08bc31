-- The key drops a producer's repeats and our own, and keeps a run's events together. The first to arrive wins.
CREATE TABLE IF NOT EXISTS events_stored (
    ts DateTime64(6, 'UTC') CODEC(Delta, LZ4),
    arrived DateTime64(6, 'UTC') CODEC(Delta, LZ4),
    project LowCardinality(String) DEFAULT 'default',
    agent LowCardinality(String),
    type LowCardinality(String),
    event_id String,
    run_id String,
    span_id String,
    parent_id String,
    task_type LowCardinality(String),
    version LowCardinality(String),
    status LowCardinality(String),
    duration_ms Nullable(Float64),
    error_class String,
    detail String,
    model LowCardinality(String),
    provider String,
    input_tokens Nullable(UInt64),
    output_tokens Nullable(UInt64),
    cached_tokens Nullable(UInt64),
    cache_write_tokens Nullable(UInt64),
    reasoning_tokens Nullable(UInt64),
    cost_usd Nullable(Float64),
    ttft_ms Nullable(Float64),
    attempt Nullable(UInt64),
    tool LowCardinality(String),
    tool_version String,
    args_hash String,
    result_hash String,
    impact String,
    permission String,
    capability String,
    target String,
    action String,
    id String,
    to_agent String,
    payload_tokens Nullable(UInt64),
    payload_hash String,
    prompt_version String,
    tools Array(String),
    params String,
    task String,
    summary String,
    alignment Nullable(Float64),
    reason String,
    score Nullable(Float64),
    count Nullable(UInt64),
    total Nullable(UInt64),
    tokens_rate Nullable(Float64),
    progress Nullable(Float64),
    state String,
    latency_ms Nullable(Float64),
    confidence Nullable(Float64),
    goal String,
    constraints Array(String),
    success_criteria Array(String),
    deadline Nullable(DateTime64(6, 'UTC')),
    budget_usd Nullable(Float64),
    max_steps Nullable(UInt64),
    tasks String,
    op String,
    key String,
    revision Nullable(UInt64),
    age_s Nullable(Float64),
    source String,
    relevant Nullable(Bool),
    verifier String,
    result String,
    evidence String,
    next_action String,
    strategy String,
    decision String,
    approver String,
    what String,
    before String,
    after String,
    extra Map(String, String),
    earliness Int64 MATERIALIZED -toUnixTimestamp64Micro(arrived) CODEC(Delta, LZ4),
    INDEX by_time ts TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(earliness)
PARTITION BY toDate(arrived)
ORDER BY (project, run_id, agent, event_id)
TTL toDateTime(arrived) + INTERVAL 30 DAY
-- Most columns are empty, so a small part is cheaper as one file than as one a column.
SETTINGS ttl_only_drop_parts = 1, fsync_after_insert = 1, fsync_part_directory = 1, min_bytes_for_wide_part = 268435456;

CREATE VIEW IF NOT EXISTS events AS SELECT * FROM events_stored FINAL;

CREATE TABLE IF NOT EXISTS findings_stored (
    id String,
    key String,
    code LowCardinality(String),
    severity LowCardinality(String),
    project LowCardinality(String),
    agent String,
    capability String,
    run_id String,
    opened_at DateTime64(3, 'UTC'),
    resolved_at Nullable(DateTime64(3, 'UTC')),
    detail String,
    data String,
    revision UInt32,
    updated_at DateTime64(3, 'UTC'),
    impact Float64,
    historic Bool,
    stored_at DateTime('UTC') MATERIALIZED now()
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (project, id)
TTL stored_at + INTERVAL 400 DAY DELETE WHERE resolved_at IS NOT NULL
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS findings AS SELECT * FROM findings_stored FINAL;

CREATE TABLE IF NOT EXISTS rejected_stored (
    id String,
    project LowCardinality(String),
    arrived DateTime64(6, 'UTC'),
    source String,
    line UInt32,
    reason String,
    raw String CODEC(ZSTD),
    size UInt64
)
ENGINE = ReplacingMergeTree
PARTITION BY toDate(arrived)
ORDER BY (arrived, id)
TTL toDateTime(arrived) + INTERVAL 30 DAY
SETTINGS ttl_only_drop_parts = 1, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS rejected AS SELECT * FROM rejected_stored FINAL;

-- Lists the projects without a scan of the events. A repeated insert changes no maximum.
CREATE TABLE IF NOT EXISTS projects_stored (
    project LowCardinality(String),
    last_arrived SimpleAggregateFunction(max, DateTime64(6, 'UTC'))
)
ENGINE = AggregatingMergeTree
ORDER BY project
TTL toDateTime(last_arrived) + INTERVAL 400 DAY;

CREATE MATERIALIZED VIEW IF NOT EXISTS projects_from_events TO projects_stored AS
SELECT project, max(arrived) AS last_arrived FROM events_stored GROUP BY project;

CREATE MATERIALIZED VIEW IF NOT EXISTS projects_from_findings TO projects_stored AS
SELECT project, toDateTime64(max(updated_at), 6, 'UTC') AS last_arrived FROM findings_stored GROUP BY project;

CREATE VIEW IF NOT EXISTS projects AS
SELECT project, max(last_arrived) AS last_active FROM projects_stored GROUP BY project;
