-- Each environment has its own series.
ALTER TABLE drift_points_stored ADD COLUMN IF NOT EXISTS environment LowCardinality(String);

ALTER TABLE drift_baselines_stored
    ADD COLUMN IF NOT EXISTS environment LowCardinality(String),
    MODIFY ORDER BY (project, task_type, component, at, environment);

CREATE OR REPLACE VIEW drift_points AS (
    SELECT project, task_type, run_id, version, ended_at, arrived, figures, environment FROM drift_points_stored FINAL
)
COMMENT 'What the drift detector measured, one row a run. drift_series has the same values with their names.';

CREATE OR REPLACE VIEW drift_series AS (
    SELECT project, task_type, component, metric, value, run_id, version, ended_at, environment
    FROM (
        SELECT project, task_type, run_id, version, ended_at, environment, component, measured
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

CREATE OR REPLACE VIEW drift_baselines AS (
    SELECT project, task_type, component, at, runs, center, low, high, environment FROM drift_baselines_stored FINAL
)
COMMENT 'What each component was judged against from `at` on, in the order of its values in drift_points.';
