# Each rule has an entry in docs/runbook.md and a test in rules.test.yml.
groups:
  # One group, with instruments first: Alertmanager must hear of a fault before the ocean alerts that it mutes.
  - name: hydrowatch-results
    rules:
      # Each read of the database stamps the episodes that it found open. Those that bear the latest
      # stamp are open. So an episode ends only when a read says so, and not because reads have stopped.
      - record: hydrowatch:alert_open
        expr: |
          group by (id, channel, band, kind, pattern, direction, incident) (
            max_over_time(hydrowatch_alert_open_timestamp_seconds[7d])
              >= scalar(max(max_over_time(hydrowatch_store_read_timestamp_seconds[7d])))
          )

      # A change of level is sent once, as its incident. Only an alert that has none is sent by itself,
      # as are those that were open when the database was upgraded from 0.1.0.
      - record: hydrowatch:change_open
        expr: |
          hydrowatch:alert_open{band!="", incident=""} or group by (id, site, channel, kind, pattern, direction) (
            max_over_time(hydrowatch_incident_open_timestamp_seconds[7d])
              >= scalar(max(max_over_time(hydrowatch_store_read_timestamp_seconds[7d])))
          )

      - record: hydrowatch:channel_live
        expr: max by (channel) (last_over_time(hydrowatch_channel_live[1h])) == 1

      - alert: ChannelSilent
        expr: group by (id, channel) (hydrowatch:alert_open{pattern="silence"})
        labels: {kind: instrument, severity: critical}
        annotations:
          summary: &summary >-
            {{ $of := "alert" }}{{ if $labels.site }}{{ $of = "incident" }}{{ end }}{{
            range printf "topk(1, max_over_time(hydrowatch_%s_open_timestamp_seconds{id=%q}[7d]))" $of $labels.id
            | query }}{{ .Labels.summary }}{{ end }}
          evidence: &minutes '{{ $externalLabels.page }}/station/minutes?channel={{ $labels.channel | urlquery }}'
          dashboard: &dashboard >-
            {{ $externalLabels.grafana }}/d/hydrowatch-{{ with $labels.channel }}station?var-channel={{ . | urlquery }}{{
            else }}fleet{{ end }}{{ with $labels.band }}&var-band={{ . | urlquery }}{{ end }}
          runbook: docs/runbook.md#channelsilent

      - alert: ChannelOutOfStep
        expr: group by (id, channel) (hydrowatch:alert_open{pattern=~"stuck|clock"})
        labels: {kind: instrument, severity: critical}
        annotations:
          summary: *summary
          evidence: *minutes
          dashboard: *dashboard
          runbook: docs/runbook.md#channeloutofstep

      - alert: ChannelLate
        expr: group by (id, channel) (hydrowatch:alert_open{pattern="late"})
        labels: {kind: instrument, severity: warning}
        annotations:
          summary: *summary
          evidence: *minutes
          dashboard: *dashboard
          runbook: docs/runbook.md#channellate

      - alert: ChannelUnusable
        expr: group by (id, channel) (hydrowatch:alert_open{pattern="unusable"})
        labels: {kind: instrument, severity: warning}
        annotations:
          summary: *summary
          evidence: *minutes
          dashboard: *dashboard
          runbook: docs/runbook.md#channelunusable

      - alert: InstrumentShift
        expr: group without (kind, pattern) (hydrowatch:change_open{kind="instrument"})
        labels: {kind: instrument, severity: warning}
        annotations:
          summary: *summary
          evidence: &baseline >-
            {{ $externalLabels.page }}/{{ if $labels.site }}incident/{{ $labels.id | urlquery }}{{ else
            }}station/baseline?channel={{ $labels.channel | urlquery }}&band={{ $labels.band | urlquery }}{{ end }}
          dashboard: *dashboard
          runbook: docs/runbook.md#instrumentshift

      # Without the pattern: an extreme week that grows into a shift is still the same alert.
      - alert: OceanAnomaly
        expr: |
          group without (kind, pattern) (
            hydrowatch:change_open{kind="ocean", pattern!~"early-warning|loud|pulses|tone|limit"}
          )
        labels: {kind: ocean, severity: warning}
        annotations:
          summary: *summary
          evidence: *baseline
          dashboard: *dashboard
          runbook: docs/runbook.md#oceananomaly

      # A loud event is in the metrics only once it has lasted, so a passing ship fires nothing.
      - alert: AcuteEvent
        expr: group without (kind) (hydrowatch:change_open{kind="ocean", pattern=~"loud|pulses|tone|limit"})
        labels: {kind: ocean, severity: warning}
        annotations:
          summary: *summary
          evidence: *baseline
          dashboard: *dashboard
          runbook: docs/runbook.md#acuteevent

      - alert: OceanEarlyWarning
        expr: group without (kind, pattern) (hydrowatch:change_open{kind="ocean", pattern="early-warning"})
        labels: {kind: ocean, severity: info}
        annotations:
          summary: *summary
          evidence: *baseline
          dashboard: *dashboard
          runbook: docs/runbook.md#oceanearlywarning

      - alert: BaselineNotLearning
        expr: |
          (
            max by (channel, band) (last_over_time(hydrowatch_model_failed[1h])) == 1
              or min by (channel, band) (last_over_time(hydrowatch_model_age_seconds[1h])) > 28 * 86400
          ) and on (channel) hydrowatch:channel_live
        for: 1h
        labels: {kind: pipeline, severity: warning}
        annotations:
          summary: The baseline of {{ $labels.channel }} at {{ $labels.band }} Hz failed its last fit or is four weeks old.
          evidence: *baseline
          dashboard: *dashboard
          runbook: docs/runbook.md#baselinenotlearning

  - name: hydrowatch-pipeline
    rules:
      - alert: ServiceDown
        expr: up{job="hydrowatch"} == 0
        for: 3m
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: The worker at {{ $labels.instance }} does not answer.
          dashboard: &pipeline '{{ $externalLabels.grafana }}/d/hydrowatch-pipeline'
          runbook: docs/runbook.md#servicedown

      # Where workers are discovered, one that is gone is not down: it has no "up" at all.
      - alert: ServiceUnavailable
        expr: |
          group by (service) (last_over_time(hydrowatch_ready[1d]))
            unless on (service) (hydrowatch_ready == 1 and hydrowatch_heartbeat_age_seconds < 300)
        for: 5m
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: No {{ $labels.service }} worker is able to work.
          dashboard: *pipeline
          runbook: docs/runbook.md#serviceunavailable

      - alert: PipelineBehind
        expr: |
          sum by (service) (min_over_time(hydrowatch_lag_messages[5m]) and hydrowatch_lag_messages)
            / sum by (service) (rate(hydrowatch_inputs_total[5m])) > 300
        for: 10m
        labels: {kind: pipeline, severity: warning}
        annotations:
          summary: The {{ $labels.service }} service has over five minutes of work waiting.
          dashboard: *pipeline
          runbook: docs/runbook.md#pipelinebehind

      # A worker finds this out before its first scrape, so increase() would see nothing.
      - alert: InputExpired
        expr: |
          sum by (service) (hydrowatch_expired_messages_total > 0
            unless hydrowatch_expired_messages_total == hydrowatch_expired_messages_total offset 1h)
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: Kafka deleted input before the {{ $labels.service }} service had read it.
          dashboard: *pipeline
          runbook: docs/runbook.md#inputexpired

      - alert: ResultsUnreadable
        expr: absent(hydrowatch_store_up == 1)
        for: 3m
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: Results cannot be read, so no ocean or instrument alert can start or end.
          dashboard: *pipeline
          runbook: docs/runbook.md#resultsunreadable

      - alert: PipelineStalled
        expr: max(hydrowatch_pipeline_stalled) == 1
        for: 3m
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: A service has stalled, so faults and changes cannot be seen.
          dashboard: *pipeline
          runbook: docs/runbook.md#pipelinestalled

      - alert: LateDataUnused
        expr: sum(max by (channel) (last_over_time(hydrowatch_unused_minutes[1h]))) > 0
        for: 1h
        labels: {kind: pipeline, severity: info}
        annotations:
          summary: '{{ $value }} minutes have data that only a replay can take in.'
          dashboard: *pipeline
          runbook: docs/runbook.md#latedataunused

      - alert: InputRejected
        expr: |
          sum by (service, reason) (increase(hydrowatch_rejects_total{reason="bad-input"}[30m])) > 10
            or sum by (service, reason) (increase(hydrowatch_rejects_total{reason="internal-error"}[30m])) > 0
        labels: {kind: pipeline, severity: warning}
        annotations:
          summary: The {{ $labels.service }} service is setting input aside ({{ $labels.reason }}).
          dashboard: *pipeline
          runbook: docs/runbook.md#inputrejected

      - alert: MetricsLeftOut
        expr: max by (what) (last_over_time(hydrowatch_metrics_left_out[1h])) > 0
        labels: {kind: pipeline, severity: warning}
        annotations:
          summary: '{{ $value }} {{ $labels.what }} are past the limit on metrics, and Prometheus cannot see them.'
          dashboard: *pipeline
          runbook: docs/runbook.md#metricsleftout
