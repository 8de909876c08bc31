-- One row for each run: a placeholder while it is open, then its summary. The key puts the newest first.
-- The nested parts are JSON, in the form of `RunSummary`.
CREATE TABLE IF NOT EXISTS runs_stored (
    project LowCardinality(String),
    run_id String,
    revision UInt32,
    block Bool,
    historic Bool,
    arrived DateTime64(6, 'UTC'),
    listed_at DateTime64(6, 'UTC'),
    filed_at DateTime64(6, 'UTC'),
    started_at DateTime64(6, 'UTC'),
    ended_at DateTime64(6, 'UTC'),
    agent LowCardinality(String),
    task_type LowCardinality(String),
    version LowCardinality(String),
    outcome LowCardinality(String),
    reason String,
    goal String,
    codes Array(LowCardinality(String)),
    score Nullable(Float64),
    wall_ms Float64,
    cost_usd Nullable(Float64),
    input_tokens Nullable(UInt64),
    output_tokens Nullable(UInt64),
    events UInt64,
    turns UInt64,
    llm_calls UInt64,
    tool_calls UInt64,
    tool_errors UInt64,
    retries UInt64,
    repeated_calls UInt64,
    plans UInt64,
    recoveries UInt64,
    verifications UInt64,
    verifications_passed UInt64,
    interventions UInt64,
    memory_reads_rated UInt64,
    memory_reads_relevant UInt64,
    troubled Bool,
    recovered Bool,
    route Array(LowCardinality(String)),
    slowest_branch_ms Nullable(Float64),
    join_wait_ms Nullable(Float64),
    parallel_efficiency Nullable(Float64),
    critical_path Array(UInt32),
    critical_path_ms Nullable(Float64),
    truncated Bool,
    agents String DEFAULT '{}',
    handoffs String DEFAULT '[]',
    graph String DEFAULT '[]',
    parallel String DEFAULT '[]',
    recency Int64 MATERIALIZED -toUnixTimestamp64Micro(listed_at) CODEC(Delta, LZ4),
    INDEX by_id run_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_project project TYPE set(100) GRANULARITY 1,
    INDEX by_end filed_at TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (block, recency, project, run_id)
TTL toDateTime(arrived) + INTERVAL 90 DAY
SETTINGS index_granularity = 2048, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS runs AS SELECT * EXCEPT block FROM runs_stored FINAL WHERE block = false;

CREATE VIEW IF NOT EXISTS run_agents AS
SELECT
    project, run_id, task_type, version, outcome, ended_at, filed_at, entry.1 AS agent,
    entry.2.turns AS turns, entry.2.failed_turns AS failed_turns, entry.2.latency_ms AS latency_ms,
    entry.2.llm_calls AS llm_calls, entry.2.llm_errors AS llm_errors, entry.2.tool_calls AS tool_calls,
    entry.2.tool_errors AS tool_errors, entry.2.retries AS retries, entry.2.input_tokens AS input_tokens,
    entry.2.output_tokens AS output_tokens, entry.2.cost_usd AS cost_usd, entry.2.model AS model,
    entry.2.prompt_version AS prompt_version
FROM runs
ARRAY JOIN JSONExtractKeysAndValues(agents, 'Tuple(turns UInt64, failed_turns UInt64, latency_ms Nullable(Float64),
    llm_calls UInt64, llm_errors UInt64, tool_calls UInt64, tool_errors UInt64, retries UInt64,
    input_tokens Nullable(UInt64), output_tokens Nullable(UInt64), cost_usd Nullable(Float64), model String,
    prompt_version String)') AS entry;

-- A count of 1 is left out of the JSON.
CREATE VIEW IF NOT EXISTS run_handoffs AS
SELECT
    project, run_id, task_type, version, outcome, ended_at, filed_at, entry.sender AS sender,
    entry.receiver AS receiver, greatest(entry.count, 1) AS count, entry.payload_tokens AS payload_tokens,
    entry.wait_ms AS wait_ms, entry.unanswered AS unanswered, entry.inferred AS inferred
FROM runs
ARRAY JOIN JSONExtract(handoffs, 'Array(Tuple(sender String, receiver String, count UInt64,
    payload_tokens Nullable(UInt64), wait_ms Nullable(Float64), unanswered UInt64, inferred Bool))') AS entry;

-- Runs added up by the hour, in the form of `RunTotals`. An hour is the sum of its parts.
CREATE TABLE IF NOT EXISTS run_totals_stored (
    project LowCardinality(String),
    hour DateTime64(3, 'UTC'),
    task_type LowCardinality(String),
    version LowCardinality(String),
    part String,
    revision UInt64,
    arrived DateTime64(6, 'UTC'),
    runs Int64,
    succeeded Int64,
    abandoned Int64,
    turns Int64,
    llm_calls Int64,
    tool_calls Int64,
    tool_errors Int64,
    retries Int64,
    repeated_calls Int64,
    troubled Int64,
    recovered Int64,
    planned Int64,
    replanned Int64,
    verifications Int64,
    verifications_passed Int64,
    intervened Int64,
    memory_reads_rated Int64,
    memory_reads_relevant Int64,
    input_tokens Float64,
    output_tokens Float64,
    cost_usd Float64,
    priced_runs Int64,
    score Float64,
    scored_runs Int64,
    wall_ms Float64,
    wall_buckets Map(UInt16, Int64),
    agents Map(String, Tuple(
        runs Int64, turns Int64, failed_turns Int64, llm_calls Int64, llm_errors Int64, tool_calls Int64,
        tool_errors Int64, retries Int64, input_tokens Float64, output_tokens Float64, cost_usd Float64,
        priced_runs Int64, latency_ms Float64, timed_runs Int64
    )),
    handoffs Map(String, Tuple(
        sender String, receiver String, runs Int64, count Int64, unanswered Int64, inferred Int64,
        payload_tokens Float64, sized Int64, wait_ms Float64, timed Int64
    ))
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (project, hour, part)
TTL toDateTime(arrived) + INTERVAL 400 DAY
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS run_totals AS
SELECT project, hour AS at, * EXCEPT (project, hour, part, revision, arrived, agents, handoffs)
FROM run_totals_stored FINAL;

CREATE VIEW IF NOT EXISTS agent_totals AS
SELECT
    project, hour AS at, task_type, version, agent, own.runs AS runs, own.turns AS turns,
    own.failed_turns AS failed_turns, own.llm_calls AS llm_calls, own.llm_errors AS llm_errors,
    own.tool_calls AS tool_calls, own.tool_errors AS tool_errors, own.retries AS retries,
    own.input_tokens AS input_tokens, own.output_tokens AS output_tokens, own.cost_usd AS cost_usd,
    own.priced_runs AS priced_runs, own.latency_ms AS latency_ms, own.timed_runs AS timed_runs
FROM run_totals_stored FINAL
ARRAY JOIN mapKeys(agents) AS agent, mapValues(agents) AS own;

CREATE VIEW IF NOT EXISTS handoff_totals AS
SELECT
    project, hour AS at, task_type, version, own.sender AS sender, own.receiver AS receiver, own.runs AS runs,
    own.count AS count, own.unanswered AS unanswered, own.inferred AS inferred,
    own.payload_tokens AS payload_tokens, own.sized AS sized, own.wait_ms AS wait_ms, own.timed AS timed
FROM run_totals_stored FINAL
ARRAY JOIN mapValues(handoffs) AS own;

CREATE VIEW IF NOT EXISTS run_rates AS
SELECT
    t.project AS project, t.at AS hour, t.task_type AS task_type, t.version AS version,
    sum(t.runs) AS runs,
    sum(t.succeeded) / nullIf(sum(t.runs), 0) AS task_success,
    sum(t.turns) / nullIf(sum(t.runs), 0) AS steps_per_task,
    1 - sum(t.tool_errors) / nullIf(sum(t.tool_calls), 0) AS tool_success,
    sum(t.retries) / nullIf(sum(t.llm_calls + t.tool_calls), 0) AS retry_rate,
    sum(t.recovered) / nullIf(sum(t.troubled), 0) AS recovery_rate,
    sum(t.replanned) / nullIf(sum(t.planned), 0) AS replan_rate,
    sum(t.verifications_passed) / nullIf(sum(t.verifications), 0) AS verification_pass_rate,
    sum(t.intervened) / nullIf(sum(t.runs), 0) AS human_intervention_rate,
    sum(t.memory_reads_relevant) / nullIf(sum(t.memory_reads_rated), 0) AS memory_precision,
    sum(t.cost_usd) / nullIf(sum(t.priced_runs), 0) AS cost_per_task_usd,
    sum(t.wall_ms) / nullIf(sum(t.runs), 0) AS latency_ms,
    sum(t.repeated_calls) / nullIf(sum(t.tool_calls), 0) AS repeated_action_rate
FROM run_totals AS t
GROUP BY t.project, t.at, t.task_type, t.version
HAVING sum(t.runs) > 0;

CREATE VIEW IF NOT EXISTS handoff_rates AS
SELECT
    t.project AS project, t.at AS hour, t.task_type AS task_type, t.version AS version, t.sender AS sender,
    t.receiver AS receiver,
    sum(t.count) AS count,
    sum(t.payload_tokens) / nullIf(sum(t.sized), 0) AS payload_tokens,
    sum(t.wait_ms) / nullIf(sum(t.timed), 0) AS wait_ms,
    sum(t.unanswered) / nullIf(sum(t.count), 0) AS unanswered_share
FROM handoff_totals AS t
GROUP BY t.project, t.at, t.task_type, t.version, t.sender, t.receiver
HAVING sum(t.count) > 0;
