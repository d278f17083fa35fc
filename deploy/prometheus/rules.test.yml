# promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: an ocean alert fires, outlasts an outage and a change of pattern, and ends when a read says so
    interval: 1m
    external_labels: &links {page: "http://page", grafana: "http://grafana"}
    input_series:
      - series: hydrowatch_store_read_timestamp_seconds{instance="old"}
        values: 0+60x5 stale
      - series: hydrowatch_store_read_timestamp_seconds{instance="new"}
        values: _x120 7200+60x20
      - series: >-
          hydrowatch_alert_open_timestamp_seconds{instance="old", id="a", channel="A&B", band="10-40",
          kind="ocean", pattern="extreme-week", direction="low", summary="A quiet week."}
        values: _x2 120+60x3 stale
      - series: >-
          hydrowatch_alert_open_timestamp_seconds{instance="new", id="a", channel="A&B", band="10-40",
          kind="ocean", pattern="shift", direction="low", summary="Two quiet weeks."}
        values: _x120 7200+60x4 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: OceanAnomaly}
      - eval_time: 2m
        alertname: OceanAnomaly
        exp_alerts: &quiet
          - exp_labels: &ocean {id: a, channel: A&B, band: 10-40, direction: low, kind: ocean, severity: warning}
            exp_annotations:
              summary: A quiet week.
              evidence: http://page/station/baseline?channel=A%26B&band=10-40
              dashboard: http://grafana/d/hydrowatch-station?var-channel=A%26B&var-band=10-40
              runbook: docs/runbook.md#oceananomaly
      - {eval_time: 119m, alertname: OceanAnomaly, exp_alerts: *quiet}
      - eval_time: 124m
        alertname: OceanAnomaly
        exp_alerts:
          - exp_labels: *ocean
            exp_annotations:
              summary: Two quiet weeks.
              evidence: http://page/station/baseline?channel=A%26B&band=10-40
              dashboard: http://grafana/d/hydrowatch-station?var-channel=A%26B&var-band=10-40
              runbook: docs/runbook.md#oceananomaly
      - {eval_time: 125m, alertname: OceanAnomaly}

  - name: an incident fires once, and its alerts do not
    interval: 1m
    external_labels: *links
    input_series:
      - {series: hydrowatch_store_read_timestamp_seconds, values: 0+60x9}
      - series: >-
          hydrowatch_alert_open_timestamp_seconds{id="a", channel="H1", band="10-40", kind="ocean",
          pattern="shift", direction="high", incident="I1", summary="H1 is loud."}
        values: 0+60x5
      - series: >-
          hydrowatch_incident_open_timestamp_seconds{id="I1", site="North", kind="ocean", pattern="shift",
          direction="high", summary="The ocean is loud."}
        values: 0+60x5
      - series: >-
          hydrowatch_incident_open_timestamp_seconds{id="I2", site="North", channel="H2", kind="instrument",
          pattern="drift", direction="low", summary="H2 fades."}
        values: 0+60x9
    alert_rule_test:
      - eval_time: 3m
        alertname: OceanAnomaly
        exp_alerts:
          - exp_labels: {id: I1, site: North, direction: high, kind: ocean, severity: warning}
            exp_annotations:
              summary: The ocean is loud.
              evidence: http://page/incident/I1
              dashboard: http://grafana/d/hydrowatch-fleet
              runbook: docs/runbook.md#oceananomaly
      - {eval_time: 7m, alertname: OceanAnomaly}
      - eval_time: 7m
        alertname: InstrumentShift
        exp_alerts:
          - exp_labels: {id: I2, site: North, channel: H2, direction: low, kind: instrument, severity: warning}
            exp_annotations:
              summary: H2 fades.
              evidence: http://page/incident/I2
              dashboard: http://grafana/d/hydrowatch-station?var-channel=H2
              runbook: docs/runbook.md#instrumentshift

  - name: an acute incident fires its own rule, with its pattern
    interval: 1m
    external_labels: *links
    input_series:
      - {series: hydrowatch_store_read_timestamp_seconds, values: 0+60x9}
      - series: >-
          hydrowatch_incident_open_timestamp_seconds{id="A1", site="North", kind="ocean", pattern="pulses",
          direction="high", summary="Pulses."}
        values: 0+60x5
    alert_rule_test:
      - eval_time: 0m
        alertname: AcuteEvent
        exp_alerts:
          - exp_labels: {id: A1, site: North, pattern: pulses, direction: high, kind: ocean, severity: warning}
            exp_annotations:
              summary: Pulses.
              evidence: http://page/incident/A1
              dashboard: http://grafana/d/hydrowatch-fleet
              runbook: docs/runbook.md#acuteevent
      - {eval_time: 3m, alertname: OceanAnomaly}
      - {eval_time: 7m, alertname: AcuteEvent}

  - name: each kind of episode fires its own rule, once, however many recorders report it
    interval: 1m
    external_labels: *links
    input_series:
      - {series: 'hydrowatch_store_read_timestamp_seconds{instance="1"}', values: 0+60x5}
      - {series: 'hydrowatch_store_read_timestamp_seconds{instance="2"}', values: 7+60x5}
      - series: >-
          hydrowatch_alert_open_timestamp_seconds{instance="1", id="s", channel="A", kind="instrument",
          pattern="silence", summary="Silent."}
        values: 0+60x5
      - series: >-
          hydrowatch_alert_open_timestamp_seconds{instance="2", id="s", channel="A", kind="instrument",
          pattern="silence", summary="Silent."}
        values: 7+60x5
      - series: >-
          hydrowatch_alert_open_timestamp_seconds{instance="2", id="i", channel="B", band="1-10",
          kind="instrument", pattern="shift", direction="low", summary="Fading."}
        values: 7+60x5
      - series: >-
          hydrowatch_alert_open_timestamp_seconds{instance="2", id="e", channel="C", band="1-10",
          kind="ocean", pattern="early-warning", direction="high", summary="Loud so far."}
        values: 7+60x5
      - series: >-
          hydrowatch_alert_open_timestamp_seconds{instance="2", id="clock", channel="D", kind="instrument",
          pattern="clock", summary="At fault."}
        values: 7+60x5
      - series: >-
          hydrowatch_alert_open_timestamp_seconds{instance="2", id="late", channel="D", kind="instrument",
          pattern="late", summary="At fault."}
        values: 7+60x5
      - series: >-
          hydrowatch_alert_open_timestamp_seconds{instance="2", id="unusable", channel="D", kind="instrument",
          pattern="unusable", summary="At fault."}
        values: 7+60x5
    alert_rule_test:
      - {eval_time: 3m, alertname: OceanAnomaly}
      - eval_time: 3m
        alertname: ChannelOutOfStep
        exp_alerts:
          - exp_labels: {id: clock, channel: D, kind: instrument, severity: critical}
            exp_annotations:
              summary: At fault.
              evidence: http://page/station/minutes?channel=D
              dashboard: http://grafana/d/hydrowatch-station?var-channel=D
              runbook: docs/runbook.md#channeloutofstep
      - eval_time: 3m
        alertname: ChannelLate
        exp_alerts:
          - exp_labels: {id: late, channel: D, kind: instrument, severity: warning}
            exp_annotations:
              summary: At fault.
              evidence: http://page/station/minutes?channel=D
              dashboard: http://grafana/d/hydrowatch-station?var-channel=D
              runbook: docs/runbook.md#channellate
      - eval_time: 3m
        alertname: ChannelUnusable
        exp_alerts:
          - exp_labels: {id: unusable, channel: D, kind: instrument, severity: warning}
            exp_annotations:
              summary: At fault.
              evidence: http://page/station/minutes?channel=D
              dashboard: http://grafana/d/hydrowatch-station?var-channel=D
              runbook: docs/runbook.md#channelunusable
      - eval_time: 3m
        alertname: ChannelSilent
        exp_alerts:
          - exp_labels: {id: s, channel: A, kind: instrument, severity: critical}
            exp_annotations:
              summary: Silent.
              evidence: http://page/station/minutes?channel=A
              dashboard: http://grafana/d/hydrowatch-station?var-channel=A
              runbook: docs/runbook.md#channelsilent
      - eval_time: 3m
        alertname: InstrumentShift
        exp_alerts:
          - exp_labels: {id: i, channel: B, band: 1-10, direction: low, kind: instrument, severity: warning}
            exp_annotations:
              summary: Fading.
              evidence: http://page/station/baseline?channel=B&band=1-10
              dashboard: http://grafana/d/hydrowatch-station?var-channel=B&var-band=1-10
              runbook: docs/runbook.md#instrumentshift
      - eval_time: 3m
        alertname: OceanEarlyWarning
        exp_alerts:
          - exp_labels: {id: e, channel: C, band: 1-10, direction: high, kind: ocean, severity: info}
            exp_annotations:
              summary: Loud so far.
              evidence: http://page/station/baseline?channel=C&band=1-10
              dashboard: http://grafana/d/hydrowatch-station?var-channel=C&var-band=1-10
              runbook: docs/runbook.md#oceanearlywarning

  - name: lasting trouble on a live channel fires, and a brief fault or replayed history does not
    interval: 1m
    external_labels: *links
    input_series:
      - {series: 'hydrowatch_channel_live{channel="A"}', values: 1x130}
      - {series: 'hydrowatch_channel_live{channel="brief"}', values: 1x130}
      - {series: 'hydrowatch_channel_live{channel="replayed"}', values: 0x130}
      - {series: 'hydrowatch_model_failed{channel="A", band="1-10"}', values: 1x130}
      - {series: 'hydrowatch_model_failed{channel="A", band="10-40"}', values: 0x130}
      - {series: 'hydrowatch_model_age_seconds{channel="A", band="10-40"}', values: 2500000x130}
      - {series: 'hydrowatch_model_age_seconds{channel="brief", band="10-40"}', values: 600000x130}
      - {series: 'hydrowatch_model_age_seconds{channel="replayed", band="10-40"}', values: 9000000x130}
    alert_rule_test:
      - {eval_time: 50m, alertname: BaselineNotLearning}
      - eval_time: 70m
        alertname: BaselineNotLearning
        exp_alerts:
          - exp_labels: {channel: A, band: 1-10, kind: pipeline, severity: warning}
            exp_annotations:
              summary: The baseline of A at 1-10 Hz failed its last fit or is four weeks old.
              evidence: http://page/station/baseline?channel=A&band=1-10
              dashboard: http://grafana/d/hydrowatch-station?var-channel=A&var-band=1-10
              runbook: docs/runbook.md#baselinenotlearning
          - exp_labels: {channel: A, band: 10-40, kind: pipeline, severity: warning}
            exp_annotations:
              summary: The baseline of A at 10-40 Hz failed its last fit or is four weeks old.
              evidence: http://page/station/baseline?channel=A&band=10-40
              dashboard: http://grafana/d/hydrowatch-station?var-channel=A&var-band=10-40
              runbook: docs/runbook.md#baselinenotlearning

  - name: workers that are down, gone, not ready or stalled fire, and a restart or a spare worker does not
    interval: 1m
    external_labels: *links
    input_series:
      - {series: 'up{job="hydrowatch", instance="dead"}', values: 1 0x20}
      - {series: 'up{job="hydrowatch", instance="restarted"}', values: 1x7 0 0 1x10}
      - {series: 'hydrowatch_ready{service="ingest"}', values: 1 stale}
      - {series: 'hydrowatch_ready{service="recorder"}', values: 0x20}
      - {series: 'hydrowatch_heartbeat_age_seconds{service="recorder"}', values: 1x20}
      - {series: 'hydrowatch_ready{service="calls"}', values: 1x20}
      - {series: 'hydrowatch_heartbeat_age_seconds{service="calls"}', values: 200+60x20}
      - {series: 'hydrowatch_ready{service="levels", instance="1"}', values: 0x20}
      - {series: 'hydrowatch_ready{service="levels", instance="2"}', values: 1x20}
      - {series: 'hydrowatch_heartbeat_age_seconds{service="levels", instance="2"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: ServiceUnavailable}
      - eval_time: 9m
        alertname: ServiceDown
        exp_alerts:
          - exp_labels: {job: hydrowatch, instance: dead, kind: pipeline, severity: critical}
            exp_annotations:
              summary: The worker at dead does not answer.
              dashboard: &pipeline http://grafana/d/hydrowatch-pipeline
              runbook: docs/runbook.md#servicedown
      - eval_time: 9m
        alertname: ServiceUnavailable
        exp_alerts:
          - exp_labels: {service: ingest, kind: pipeline, severity: critical}
            exp_annotations:
              summary: No ingest worker is able to work.
              dashboard: *pipeline
              runbook: docs/runbook.md#serviceunavailable
          - exp_labels: {service: recorder, kind: pipeline, severity: critical}
            exp_annotations:
              summary: No recorder worker is able to work.
              dashboard: *pipeline
              runbook: docs/runbook.md#serviceunavailable
          - exp_labels: {service: calls, kind: pipeline, severity: critical}
            exp_annotations:
              summary: No calls worker is able to work.
              dashboard: *pipeline
              runbook: docs/runbook.md#serviceunavailable

  - name: lag counts in seconds of work, and a few bad messages are not worth a notification
    interval: 1m
    external_labels: *links
    input_series:
      - {series: 'hydrowatch_lag_messages{service="levels"}', values: 50000x30}
      - {series: 'hydrowatch_inputs_total{service="levels"}', values: 0+60000x30}
      - {series: 'hydrowatch_lag_messages{service="forecaster"}', values: 40x30}
      - {series: 'hydrowatch_inputs_total{service="forecaster"}', values: 5x30}
      - {series: 'hydrowatch_lag_messages{service="calls"}', values: 0x30}
      - {series: 'hydrowatch_inputs_total{service="calls"}', values: 0x30}
      - {series: 'hydrowatch_rejects_total{service="levels", reason="bad-input"}', values: 0x5 3x25}
      - {series: 'hydrowatch_rejects_total{service="levels", reason="clipped"}', values: 0+9x30}
      - {series: 'hydrowatch_rejects_total{service="calls", reason="bad-input"}', values: 0+2x30}
      - {series: 'hydrowatch_rejects_total{service="locator", reason="internal-error"}', values: 0x5 1x25}
    alert_rule_test:
      - {eval_time: 4m, alertname: InputRejected}
      - {eval_time: 9m, alertname: PipelineBehind}
      - eval_time: 20m
        alertname: PipelineBehind
        exp_alerts:
          - exp_labels: {service: forecaster, kind: pipeline, severity: warning}
            exp_annotations:
              summary: The forecaster service has over five minutes of work waiting.
              dashboard: *pipeline
              runbook: docs/runbook.md#pipelinebehind
      - eval_time: 20m
        alertname: InputRejected
        exp_alerts:
          - exp_labels: {service: calls, reason: bad-input, kind: pipeline, severity: warning}
            exp_annotations:
              summary: The calls service is setting input aside (bad-input).
              dashboard: *pipeline
              runbook: docs/runbook.md#inputrejected
          - exp_labels: {service: locator, reason: internal-error, kind: pipeline, severity: warning}
            exp_annotations:
              summary: The locator service is setting input aside (internal-error).
              dashboard: *pipeline
              runbook: docs/runbook.md#inputrejected

  - name: expired input is reported for an hour, also by a worker that has just started
    interval: 1m
    external_labels: *links
    input_series:
      - {series: 'hydrowatch_expired_messages_total{service="levels"}', values: _x5 900x70}
      - {series: 'hydrowatch_expired_messages_total{service="calls"}', values: 0x75}
    alert_rule_test:
      - eval_time: 10m
        alertname: InputExpired
        exp_alerts:
          - exp_labels: {service: levels, kind: pipeline, severity: critical}
            exp_annotations:
              summary: Kafka deleted input before the levels service had read it.
              dashboard: *pipeline
              runbook: docs/runbook.md#inputexpired
      - {eval_time: 70m, alertname: InputExpired}

  - name: blind spots are reported
    interval: 1m
    external_labels: *links
    input_series:
      - {series: hydrowatch_store_up, values: 1x4 0x4 1x4 stale}
      - {series: 'hydrowatch_metrics_left_out{what="channels"}', values: 0x4 12x20}
      - {series: hydrowatch_pipeline_stalled, values: 0x2 1x20}
      - {series: 'hydrowatch_unused_minutes{channel="A"}', values: 3091x70}
    alert_rule_test:
      - {eval_time: 4m, alertname: PipelineStalled}
      - eval_time: 9m
        alertname: PipelineStalled
        exp_alerts:
          - exp_labels: {kind: pipeline, severity: critical}
            exp_annotations:
              summary: A service has stalled, so faults and changes cannot be seen.
              dashboard: *pipeline
              runbook: docs/runbook.md#pipelinestalled
      - eval_time: 65m
        alertname: LateDataUnused
        exp_alerts:
          - exp_labels: {kind: pipeline, severity: info}
            exp_annotations:
              summary: 3091 minutes have data that only a replay can take in.
              dashboard: *pipeline
              runbook: docs/runbook.md#latedataunused
      - {eval_time: 4m, alertname: ResultsUnreadable}
      - {eval_time: 4m, alertname: MetricsLeftOut}
      - eval_time: 9m
        alertname: ResultsUnreadable
        exp_alerts: &unreadable
          - exp_labels: {kind: pipeline, severity: critical}
            exp_annotations:
              summary: Results cannot be read, so no ocean or instrument alert can start or end.
              dashboard: *pipeline
              runbook: docs/runbook.md#resultsunreadable
      - {eval_time: 12m, alertname: ResultsUnreadable}
      - {eval_time: 19m, alertname: ResultsUnreadable, exp_alerts: *unreadable}
      - eval_time: 9m
        alertname: MetricsLeftOut
        exp_alerts:
          - exp_labels: {what: channels, kind: pipeline, severity: warning}
            exp_annotations:
              summary: 12 channels are past the limit on metrics, and Prometheus cannot see them.
              dashboard: *pipeline
              runbook: docs/runbook.md#metricsleftout
