-- The latest definition of each saved metric, as JSON. A deleted one has an empty definition.
CREATE TABLE IF NOT EXISTS thresholds_stored (
    project LowCardinality(String),
    name String,
    arrived DateTime64(6, 'UTC'),
    definition String
)
ENGINE = ReplacingMergeTree(arrived)
ORDER BY (project, name)
TTL toDateTime(arrived) + INTERVAL 400 DAY DELETE WHERE definition = ''
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE VIEW IF NOT EXISTS thresholds AS (
    SELECT project, name, arrived AS saved_at, definition FROM thresholds_stored FINAL WHERE definition != ''
)
COMMENT 'The metrics and limits that were saved in the explorer, each defined in JSON.';
