-- In the form of `Incident`. The evidence and the history are JSON.
CREATE TABLE IF NOT EXISTS incidents_stored (
    id String,
    key String,
    code LowCardinality(String),
    severity LowCardinality(String),
    project LowCardinality(String),
    cause Tuple(kind String, name String),
    text String,
    opened_at DateTime64(3, 'UTC'),
    alerted_at Nullable(DateTime64(3, 'UTC')),
    resolved_at Nullable(DateTime64(3, 'UTC')),
    findings Array(String),
    title String,
    latest_cause Tuple(kind String, name String),
    latest_text String,
    environment LowCardinality(String),
    evidence String DEFAULT '{}',
    state LowCardinality(String),
    snoozed_until Nullable(DateTime64(3, 'UTC')),
    raised_threshold String,
    resolution String,
    history String DEFAULT '[]',
    revision UInt32,
    updated_at DateTime64(3, 'UTC'),
    stored_at DateTime('UTC') MATERIALIZED now()
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (project, id)
TTL stored_at + INTERVAL 400 DAY DELETE WHERE resolved_at IS NOT NULL
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS incidents AS SELECT * FROM incidents_stored FINAL;
