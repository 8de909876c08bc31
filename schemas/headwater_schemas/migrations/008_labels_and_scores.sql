-- Rows from before a field was declared have it in `extra`, which is where the defaults read it.
ALTER TABLE events_stored
    ADD COLUMN IF NOT EXISTS service LowCardinality(String) DEFAULT extra['service'],
    ADD COLUMN IF NOT EXISTS environment LowCardinality(String) DEFAULT extra['environment'],
    ADD COLUMN IF NOT EXISTS session_id String DEFAULT extra['session_id'],
    ADD COLUMN IF NOT EXISTS user_id String DEFAULT extra['user_id'],
    ADD COLUMN IF NOT EXISTS tenant LowCardinality(String) DEFAULT extra['tenant'],
    ADD COLUMN IF NOT EXISTS app_run_id String DEFAULT extra['app_run_id'],
    ADD COLUMN IF NOT EXISTS flags Array(String) DEFAULT JSONExtract(extra['flags'], 'Array(String)'),
    ADD COLUMN IF NOT EXISTS name String DEFAULT extra['name'],
    ADD COLUMN IF NOT EXISTS prompt_hash String DEFAULT extra['prompt_hash'],
    ADD COLUMN IF NOT EXISTS prompt_bytes Nullable(UInt64) DEFAULT toUInt64OrNull(extra['prompt_bytes']),
    ADD COLUMN IF NOT EXISTS prompt_text String DEFAULT extra['prompt_text'] CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS response_id String DEFAULT extra['response_id'],
    ADD COLUMN IF NOT EXISTS response_hash String DEFAULT extra['response_hash'],
    ADD COLUMN IF NOT EXISTS response_bytes Nullable(UInt64) DEFAULT toUInt64OrNull(extra['response_bytes']),
    ADD COLUMN IF NOT EXISTS response_text String DEFAULT extra['response_text'] CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS service_tier String DEFAULT extra['service_tier'],
    ADD COLUMN IF NOT EXISTS cache_write_1h_tokens Nullable(UInt64) DEFAULT toUInt64OrNull(extra['cache_write_1h_tokens']),
    ADD COLUMN IF NOT EXISTS cache_hit Nullable(Bool) DEFAULT JSONExtract(extra['cache_hit'], 'Nullable(Bool)'),
    ADD COLUMN IF NOT EXISTS args_bytes Nullable(UInt64) DEFAULT toUInt64OrNull(extra['args_bytes']),
    ADD COLUMN IF NOT EXISTS args_text String DEFAULT extra['args_text'] CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS result_bytes Nullable(UInt64) DEFAULT toUInt64OrNull(extra['result_bytes']),
    ADD COLUMN IF NOT EXISTS result_text String DEFAULT extra['result_text'] CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS payload_bytes Nullable(UInt64) DEFAULT toUInt64OrNull(extra['payload_bytes']),
    ADD COLUMN IF NOT EXISTS payload_text String DEFAULT extra['payload_text'] CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS tools_hash String DEFAULT extra['tools_hash'];

-- A score may come long after its run, and is kept as long as runs are.
CREATE TABLE IF NOT EXISTS scores_stored (
    project LowCardinality(String),
    run_id String,
    session_id String,
    user_id String,
    agent LowCardinality(String),
    name LowCardinality(String),
    score Float64,
    source String,
    detail String,
    ts DateTime64(6, 'UTC'),
    arrived DateTime64(6, 'UTC'),
    event_id String,
    earliness Int64 MATERIALIZED -toUnixTimestamp64Micro(arrived)
)
ENGINE = ReplacingMergeTree(earliness)
ORDER BY (project, run_id, agent, event_id)
TTL toDateTime(arrived) + INTERVAL 90 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS scores_from_events TO scores_stored AS
SELECT
    project, run_id, session_id, user_id, if(agent = '-', '', agent) AS agent, name, assumeNotNull(score) AS score,
    source, detail, ts, arrived, event_id
FROM events_stored WHERE type = 'score';

CREATE VIEW IF NOT EXISTS scores AS SELECT * FROM scores_stored FINAL;
