# Until you fill in the receivers, alerts show only in Alertmanager's own interface.
receivers:
  # Wakes someone.
  - name: pager
    # pagerduty_configs:
    #   - routing_key: YOUR_KEY
    #     description: '{{ template "headwater.title" . }}'
    #     client_url: '{{ (index .Alerts 0).GeneratorURL }}'

  # Can wait until morning.
  - name: chat
    # slack_configs:
    #   - api_url: https://hooks.slack.com/services/YOUR/WEBHOOK
    #     send_resolved: true
    #     title: '{{ template "headwater.slack.title" . }}'
    #     text: '{{ template "headwater.slack.text" . }}'

  # A dead man's switch: a service that pages when this stops arriving.
  - name: watchdog
    # webhook_configs:
    #   - url: https://deadman.example.com/YOUR_CHECK
    #     send_resolved: false

templates:
  - headwater.tmpl

route:
  receiver: chat
  # Fifty agents that go silent together are one notification.
  group_by: [project, alertname]
  group_wait: 30s
  group_interval: 30s
  repeat_interval: 12h
  routes:
    - matchers: [alertname = HeadwaterWatchdog]
      receiver: watchdog
      group_wait: 0s
      repeat_interval: 1m
    - matchers: [severity = alert]
      receiver: pager
      group_wait: 5s
      repeat_interval: 4h

inhibit_rules:
  # An incident that escalated replaces its warning.
  - source_matchers: [source = headwater, severity = alert]
    target_matchers: [source = headwater, severity = warn]
    equal: [page]

  # A drift mutes the trouble that was traced to it. Only a release without incidents opened such symptoms.
  - source_matchers: [source = headwater, role = cause]
    target_matchers: [source = headwater, role = symptom]
    equal: [project, incident]

  # An agent that is down, locked out or failing also falls short of its output.
  - source_matchers:
      - source = headwater
      - alertname =~ "silent|auth_failure|config_failure|quota_exhausted|failure_streak"
    target_matchers: [source = headwater, alertname = below_expected]
    equal: [project, agent, capability]

  # With the pipeline dead, nothing can tell whether an absence still holds.
  - source_matchers: [alertname = HeadwaterPipelineDown]
    target_matchers:
      - source = headwater
      - alertname =~ "silent|missed_run|below_expected|undelivered|no_events|stall|handoff_unanswered|run_abandoned|went_silent"
  - source_matchers: [alertname = HeadwaterPipelineDown]
    target_matchers: ['alertname =~ "HeadwaterWorkerDown|HeadwaterPipelineBehind|HeadwaterCheckpointOld"']
  - source_matchers: [alertname = HeadwaterPipelineBehind]
    target_matchers: [alertname = HeadwaterCheckpointOld]
