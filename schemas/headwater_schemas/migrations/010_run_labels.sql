-- A run's labels and flags, and where a failed one went wrong.
ALTER TABLE runs_stored
    ADD COLUMN IF NOT EXISTS service LowCardinality(String),
    ADD COLUMN IF NOT EXISTS environment LowCardinality(String),
    ADD COLUMN IF NOT EXISTS session_id String,
    ADD COLUMN IF NOT EXISTS user_id String,
    ADD COLUMN IF NOT EXISTS tenant String,
    ADD COLUMN IF NOT EXISTS app_run_id String,
    ADD COLUMN IF NOT EXISTS flags Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS failed_agent LowCardinality(String),
    ADD COLUMN IF NOT EXISTS failed_tool LowCardinality(String),
    ADD COLUMN IF NOT EXISTS error String,
    ADD INDEX IF NOT EXISTS by_session session_id TYPE bloom_filter(0.01) GRANULARITY 1,
    ADD INDEX IF NOT EXISTS by_user user_id TYPE bloom_filter(0.01) GRANULARITY 1,
    ADD INDEX IF NOT EXISTS by_app_run app_run_id TYPE bloom_filter(0.01) GRANULARITY 1;

-- A view keeps the columns that it was made with.
CREATE OR REPLACE VIEW runs AS SELECT * EXCEPT block FROM runs_stored FINAL WHERE block = false;
