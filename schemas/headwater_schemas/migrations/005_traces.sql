-- A minute's row is written again as its count grows, and the highest count wins.
CREATE TABLE IF NOT EXISTS span_counts_stored (
    project LowCardinality(String),
    minute DateTime64(6, 'UTC'),
    scope LowCardinality(String),
    kind LowCardinality(String),
    name String,
    spans UInt64
)
ENGINE = ReplacingMergeTree(spans)
ORDER BY (project, minute, scope, kind, name)
TTL toDateTime(minute) + INTERVAL 30 DAY;

CREATE VIEW IF NOT EXISTS span_counts AS SELECT * FROM span_counts_stored FINAL;
