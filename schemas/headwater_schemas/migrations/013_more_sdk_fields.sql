ALTER TABLE events_stored
    ADD COLUMN IF NOT EXISTS operation LowCardinality(String) DEFAULT extra['operation'],
    ADD COLUMN IF NOT EXISTS parent_run_id String DEFAULT extra['parent_run_id'],
    ADD COLUMN IF NOT EXISTS truncated Array(String) DEFAULT JSONExtract(extra['truncated'], 'Array(String)');
