-- One row for each model call. A label is the first that any event of its run gave; outside a run, the call's own.
CREATE VIEW IF NOT EXISTS costs AS
SELECT
    e.ts AS ts, e.project AS project, e.run_id AS run_id, e.agent AS agent, e.model AS model, e.provider AS provider,
    if(e.run_id = '', e.task_type, run.task_type) AS task_type,
    if(e.run_id = '', e.version, run.version) AS version,
    if(e.run_id = '', e.service, run.service) AS service,
    if(e.run_id = '', e.environment, run.environment) AS environment,
    if(e.run_id = '', e.session_id, run.session_id) AS session_id,
    if(e.run_id = '', e.user_id, run.user_id) AS user_id,
    if(e.run_id = '', e.tenant, run.tenant) AS tenant,
    if(e.run_id = '', e.app_run_id, run.app_run_id) AS app_run_id,
    e.cost_usd AS cost_usd, e.input_tokens AS input_tokens, e.output_tokens AS output_tokens,
    e.cached_tokens AS cached_tokens
FROM (SELECT * FROM events_stored FINAL PREWHERE type = 'llm_call') AS e
LEFT JOIN (
    SELECT
        project, run_id,
        argMinIf(toString(s.task_type), ts, s.task_type != '') AS task_type,
        argMinIf(toString(s.version), ts, s.version != '') AS version,
        argMinIf(toString(s.service), ts, s.service != '') AS service,
        argMinIf(toString(s.environment), ts, s.environment != '') AS environment,
        argMinIf(s.session_id, ts, s.session_id != '') AS session_id,
        argMinIf(s.user_id, ts, s.user_id != '') AS user_id,
        argMinIf(toString(s.tenant), ts, s.tenant != '') AS tenant,
        argMinIf(s.app_run_id, ts, s.app_run_id != '') AS app_run_id
    FROM events_stored AS s
    WHERE run_id != '' AND type != 'score'
    GROUP BY project, run_id
) AS run ON e.project = run.project AND e.run_id = run.run_id;
