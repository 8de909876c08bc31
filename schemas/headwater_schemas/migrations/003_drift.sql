-- What the drift detector measured, one row a run. `figures` maps a component to its values, by position.
CREATE TABLE IF NOT EXISTS drift_points_stored (
    project LowCardinality(String),
    task_type LowCardinality(String),
    run_id String,
    version LowCardinality(String),
    ended_at DateTime64(6, 'UTC'),
    arrived DateTime64(6, 'UTC'),
    figures Map(LowCardinality(String), Array(Nullable(Float64))),
    stored_at DateTime DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (project, task_type, ended_at, run_id)
TTL stored_at + INTERVAL 90 DAY
SETTINGS index_granularity = 1024;

-- The versions of each project and when each was first and last seen. A repeat changes neither.
CREATE TABLE IF NOT EXISTS drift_versions_stored (
    project LowCardinality(String),
    version String,
    first_at SimpleAggregateFunction(min, DateTime64(6, 'UTC')),
    last_at SimpleAggregateFunction(max, DateTime64(6, 'UTC')),
    stored_at SimpleAggregateFunction(max, DateTime)
)
ENGINE = AggregatingMergeTree
ORDER BY (project, version)
TTL stored_at + INTERVAL 90 DAY;

CREATE MATERIALIZED VIEW IF NOT EXISTS drift_versions_feed TO drift_versions_stored AS
SELECT project, version, min(ended_at) AS first_at, max(ended_at) AS last_at, now() AS stored_at
FROM drift_points_stored WHERE version != '' GROUP BY project, version;

-- A row when a component's baseline changes, and one a day while it does not.
CREATE TABLE IF NOT EXISTS drift_baselines_stored (
    project LowCardinality(String),
    task_type LowCardinality(String),
    component String,
    at DateTime64(6, 'UTC'),
    arrived DateTime64(6, 'UTC'),
    runs Array(UInt32),
    center Array(Nullable(Float64)),
    low Array(Nullable(Float64)),
    high Array(Nullable(Float64)),
    stored_at DateTime DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (project, task_type, component, at)
TTL stored_at + INTERVAL 91 DAY;

CREATE TABLE IF NOT EXISTS changes_stored (
    project LowCardinality(String),
    component String,
    what LowCardinality(String),
    before String,
    after String,
    ts DateTime64(6, 'UTC'),
    source LowCardinality(String),
    run_id String,
    arrived DateTime64(6, 'UTC'),
    stored_at DateTime DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (project, ts, component, what, after)
TTL stored_at + INTERVAL 91 DAY;

CREATE VIEW IF NOT EXISTS drift_points AS (
    SELECT project, task_type, run_id, version, ended_at, arrived, figures FROM drift_points_stored FINAL
)
COMMENT 'What the drift detector measured, one row a run. drift_series has the same values with their names.';

CREATE VIEW IF NOT EXISTS drift_series AS (
    SELECT project, task_type, component, metric, value, run_id, version, ended_at
    FROM (
        SELECT project, task_type, run_id, version, ended_at, component, measured
        FROM drift_points ARRAY JOIN mapKeys(figures) AS component, mapValues(figures) AS measured
    )
    ARRAY JOIN measured AS value, arrayResize(multiIf(
        startsWith(component, 'agent/'),
            ['output_tokens', 'input_tokens', 'latency_ms', 'ms_per_token', 'ttft_ms', 'tool_ms',
            'cost_usd', 'tool_calls', 'tool_error_rate', 'llm_error_rate', 'retry_rate', 'error_rate',
            'reinvoked', 'token_share'],
        startsWith(component, 'handoff/'),
            ['payload_tokens', 'payload_ratio', 'context_ratio', 'wait_ms', 'count'],
        startsWith(component, 'choice/'),
            ['share'],
        ['success', 'score', 'wall_ms', 'cost_usd', 'length', 'loops', 'reentries', 'conformance',
            'concentration', 'context_growth', 'parallelism', 'slowest_branch_ms', 'join_wait_ms',
            'parallel_efficiency']
    ), length(measured)) AS metric
    WHERE value IS NOT NULL
)
COMMENT 'Each value that the drift detector saw: one row for a run, a component and a metric.';

CREATE VIEW IF NOT EXISTS drift_baselines AS (
    SELECT project, task_type, component, at, runs, center, low, high FROM drift_baselines_stored FINAL
)
COMMENT 'What each component was judged against from `at` on, in the order of its values in drift_points.';

CREATE VIEW IF NOT EXISTS drift_versions AS (
    SELECT project, version, min(first_at) AS first_at, max(last_at) AS last_at
    FROM drift_versions_stored GROUP BY project, version
)
COMMENT 'Each version label, with the end of its first and last run.';

CREATE VIEW IF NOT EXISTS changes AS (
    SELECT project, component, what, before, after, ts, source, run_id FROM changes_stored FINAL
)
COMMENT 'Change events, and new models, prompts, tools and parameters seen in runs.';
