-- The cost rollup. `store/cost_rollup.py` fills these tables from the events, old ones too, and empties them as the
-- events go. So they have no TTL of their own.

-- A row keeps the number of its insert through merges, which tells the events that are not yet in the rollup.
ALTER TABLE events_stored MODIFY SETTING enable_block_number_column = 1;

-- Each copy of a model call, and each set of labels that a run's other events gave, which has a `call` of 0.
-- `run` and `call` are hashes. A call outside any run is a run of its own.
CREATE TABLE IF NOT EXISTS cost_sources (
    run UInt64,
    call UInt64,
    in_run Bool,
    block UInt64,
    place UInt64,
    arrived DateTime64(6, 'UTC'),
    ts DateTime64(6, 'UTC'),
    cost_usd Nullable(Float64),
    refused Bool,
    project LowCardinality(String),
    agent LowCardinality(String),
    model LowCardinality(String),
    provider LowCardinality(String),
    task_type LowCardinality(String),
    version LowCardinality(String),
    service LowCardinality(String),
    environment LowCardinality(String),
    session_id String,
    user_id String,
    tenant LowCardinality(String),
    app_run_id String,
    INDEX by_block block TYPE minmax GRANULARITY 16
)
ENGINE = MergeTree
PARTITION BY toDate(arrived)
ORDER BY run
SETTINGS index_granularity = 256, fsync_after_insert = 1, fsync_part_directory = 1;

-- Each call under its run's labels, in order of time. One that no longer `counts` lost to an earlier copy, or expired.
CREATE TABLE IF NOT EXISTS cost_calls (
    ts DateTime64(6, 'UTC') CODEC(Delta, LZ4),
    call UInt64,
    revision UInt64,
    counts Bool,
    arrived DateTime64(6, 'UTC') CODEC(Delta, LZ4),
    cost_usd Nullable(Float64),
    refused Bool,
    project LowCardinality(String),
    agent LowCardinality(String),
    model LowCardinality(String),
    provider LowCardinality(String),
    task_type LowCardinality(String),
    version LowCardinality(String),
    service LowCardinality(String),
    environment LowCardinality(String),
    session_id String,
    user_id String,
    tenant LowCardinality(String),
    app_run_id String,
    INDEX by_revision revision TYPE minmax GRANULARITY 1,
    INDEX by_session session_id TYPE bloom_filter(0.01) GRANULARITY 1,
    INDEX by_user user_id TYPE bloom_filter(0.01) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(revision)
PARTITION BY toDate(arrived)
ORDER BY (ts, call)
SETTINGS index_granularity = 2048, fsync_after_insert = 1, fsync_part_directory = 1;

-- Five minutes of a project's calls, from the epoch second `at`. They are one row, so that a new sum replaces them whole.
-- With a `split`, the cells are by that label alone. Without, they are by every other dimension.
CREATE TABLE IF NOT EXISTS cost_sums (
    split LowCardinality(String),
    at Int64,
    project LowCardinality(String),
    revision UInt64,
    cell Nested(
        ts DateTime64(6, 'UTC'),
        cost_usd Float64,
        calls UInt64,
        unpriced UInt64,
        refused UInt64,
        agent LowCardinality(String),
        model LowCardinality(String),
        provider LowCardinality(String),
        task_type LowCardinality(String),
        version LowCardinality(String),
        service LowCardinality(String),
        environment LowCardinality(String),
        tenant LowCardinality(String),
        session_id String,
        user_id String
    )
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (split, at, project)
SETTINGS index_granularity = 64, fsync_after_insert = 1, fsync_part_directory = 1;

-- How far the rollup has got, as JSON. Each time that it starts again from nothing is a new `generation`.
CREATE TABLE IF NOT EXISTS cost_progress (
    generation UInt64,
    revision UInt64,
    progress String
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY generation
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
