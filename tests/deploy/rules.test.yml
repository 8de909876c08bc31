rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 30s

tests:
  - name: a healthy pipeline fires only the watchdog, also through a short restart
    interval: 30s
    input_series:
      - {series: 'up{job="headwater-serve"}', values: 1x10 0 0 1x40}
      - {series: 'up{job="headwater-worker", instance="a"}', values: 1x10 0 0 1x40}
      - {series: 'headwater_clock_delay_seconds{stage="agents"}', values: 1x10 stale _ 150 1x40}
      - {series: 'headwater_checkpoint_age_seconds{stage="agents"}', values: 2x50}
      - {series: headwater_events_total, values: 0+1000x50}
      - {series: headwater_rejected_total, values: 0+1x50}
      - {series: headwater_sink_stalled_seconds, values: 0x50}
      - {series: headwater_rules_valid, values: 1x50}
      - {series: 'headwater_notifications_total{destination="webhook", outcome="sent"}', values: 0+1x50}
      - {series: 'headwater_notifications_total{destination="webhook", outcome="failed"}', values: 0+1x50}
    promql_expr_test:
      - expr: count by (alertname) (last_over_time(ALERTS{alertstate="firing"}[25m]))
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="HeadwaterWatchdog"}', value: 1}

  - name: a dead pipeline pages
    interval: 30s
    input_series:
      - {series: 'up{job="headwater-serve"}', values: 1x4 0x20}
      - {series: 'up{job="headwater-worker", instance="a"}', values: 1x4 0x20}
      - {series: 'headwater_clock_delay_seconds{stage="agents"}', values: 1x4 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", severity="alert"})
        eval_time: 3m30s
        exp_samples:
          - {labels: '{alertname="HeadwaterPipelineDown"}', value: 1}
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing", severity!="none"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="HeadwaterPipelineDown", severity="alert"}', value: 1}
          - {labels: '{alertname="HeadwaterServeDown", severity="alert"}', value: 1}
          - {labels: '{alertname="HeadwaterWorkerDown", severity="warn"}', value: 1}

  - name: each ailment of a live pipeline fires once
    interval: 30s
    input_series:
      - {series: 'up{job="headwater-serve"}', values: 1x50}
      - {series: 'headwater_clock_delay_seconds{stage="agents", partition="0"}', values: 0+30x50}
      - {series: 'headwater_clock_delay_seconds{stage="agents", partition="1"}', values: 0+30x50}
      - {series: 'headwater_checkpoint_age_seconds{stage="agents"}', values: 0+30x50}
      - {series: headwater_events_total, values: 0+90x50}
      - {series: headwater_rejected_total, values: 0+10x50}
      - {series: headwater_sink_stalled_seconds, values: 0+30x50}
      - {series: headwater_rules_valid, values: 0x50}
      # The series is born at 1, where increase() sees nothing.
      - {series: 'headwater_detector_errors_total{detector="drift"}', values: _x30 1x20}
      - {series: 'headwater_records_lost_total{stage="intake"}', values: _x30 70x20}
      - {series: 'headwater_notifications_total{destination="webhook", outcome="sent"}', values: 5x50}
      - {series: 'headwater_notifications_total{destination="webhook", outcome="failed"}', values: 0+2x50}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", severity!="none"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="HeadwaterPipelineBehind"}', value: 1}
          - {labels: '{alertname="HeadwaterPagesNotDelivered"}', value: 1}
          - {labels: '{alertname="HeadwaterStoreFailing"}', value: 1}
          - {labels: '{alertname="HeadwaterCheckpointOld"}', value: 1}
          - {labels: '{alertname="HeadwaterDetectorFailing"}', value: 1}
          - {labels: '{alertname="HeadwaterRecordsLost"}', value: 1}
          - {labels: '{alertname="HeadwaterRejectingEvents"}', value: 1}
          - {labels: '{alertname="HeadwaterRulesInvalid"}', value: 1}
    alert_rule_test:
      - alertname: HeadwaterRejectingEvents
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warn}
            exp_annotations:
              summary: 10% of the input is rejected
              description: A producer is sending bad events. The `rejected` view has each one with its reason.
