# These rules watch Headwater itself. Headwater sends its incidents to Alertmanager, with their text,
# so a rule over headwater_incidents_open or headwater_findings_open here would page twice.
groups:
  - name: headwater
    rules:
      - alert: HeadwaterWatchdog
        expr: vector(1)
        labels: {severity: none}
        annotations:
          summary: Prometheus and Alertmanager work
          description: This always fires. Send it to a service that pages when it stops.

      - alert: HeadwaterPipelineDown
        expr: absent(headwater_clock_delay_seconds)
        for: 1m
        labels: {severity: alert}
        annotations:
          summary: Nothing is watching your agents
          description: No process is running the detectors. Read the workers' logs, and check that Kafka is up.

      - alert: HeadwaterPipelineBehind
        expr: max(headwater_clock_delay_seconds) > 120
        for: 2m
        labels: {severity: alert}
        annotations:
          summary: Findings are {{ $value | humanizeDuration }} late
          description: >-
            A stage's clock has fallen behind. If consumer lag is rising, add workers.
            If it is not, Kafka is away or a partition has no owner.

      - alert: HeadwaterWorkerDown
        expr: up{job="headwater-worker"} == 0
        for: 2m
        labels: {severity: warn}
        annotations:
          summary: The worker at {{ $labels.instance }} does not answer
          description: Other workers take over its partitions. Its last log lines say why it exited.

      - alert: HeadwaterServeDown
        expr: absent(up{job="headwater-serve"} == 1)
        for: 2m
        labels: {severity: alert}
        annotations:
          summary: headwater serve does not answer
          description: >-
            Events sent over HTTP are not taken, nothing is stored, and the links in notifications do not open.
            If the process is up, check Prometheus's read token.

      - alert: HeadwaterPagesNotDelivered
        expr: |
          sum by (destination) (increase(headwater_notifications_total{outcome="failed"}[2m])) > 0
          unless sum by (destination) (increase(headwater_notifications_total{outcome="sent"}[2m])) > 0
        for: 2m
        labels: {severity: alert}
        annotations:
          summary: Headwater cannot reach the {{ $labels.destination }}
          description: Notifications are kept and sent when it is back. The log names the host and the error.

      - alert: HeadwaterStoreFailing
        expr: max(headwater_sink_stalled_seconds) > 120
        labels: {severity: warn}
        annotations:
          summary: Nothing has been stored for {{ $value | humanizeDuration }}
          description: Inserts into ClickHouse are failing. Check the server and its disk. Web pages and dashboards are stale.

      - alert: HeadwaterCheckpointOld
        expr: max by (stage) (headwater_checkpoint_age_seconds) > 600
        for: 2m
        labels: {severity: warn}
        annotations:
          summary: The {{ $labels.stage }} stage has not checkpointed for {{ $value | humanizeDuration }}
          description: A restart would have that much to replay. Check Kafka, or the disk under --home.

      - alert: HeadwaterDetectorFailing
        expr: |
          sum by (detector) (
            increase(headwater_detector_errors_total[10m]) > 0
            or (headwater_detector_errors_total > 0 unless headwater_detector_errors_total offset 10m)
          )
        labels: {severity: warn}
        annotations:
          summary: The {{ $labels.detector }} detector raised an error
          description: It may miss findings. This is a bug in Headwater, and the log has the traceback to report.

      - alert: HeadwaterRecordsLost
        expr: |
          sum by (stage) (
            increase(headwater_records_lost_total[30m]) > 0
            or (headwater_records_lost_total > 0 unless headwater_records_lost_total offset 30m)
          )
        labels: {severity: warn}
        annotations:
          summary: Kafka deleted records before {{ $labels.stage }} read them
          description: They are gone. The log says how many. Keep the topics for longer than your longest outage.

      - alert: HeadwaterRejectingEvents
        expr: |
          sum(rate(headwater_rejected_total[5m]))
            / (sum(rate(headwater_rejected_total[5m])) + sum(rate(headwater_events_total[5m]))) > 0.05
        for: 10m
        labels: {severity: warn}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the input is rejected"
          description: A producer is sending bad events. The `rejected` view has each one with its reason.

      - alert: HeadwaterRulesInvalid
        expr: min(headwater_rules_valid) == 0
        for: 2m
        labels: {severity: warn}
        annotations:
          summary: The rules file is invalid
          description: The last good rules are in use. The log lists the problems. Mend them before a restart.
