global:
  scrape_interval: 30s
  # Alertmanager ends an alert that it has not heard of for four of these. That is how long a restart may take.
  evaluation_interval: 1m
  # Where the links in notifications lead, as the operator's browser knows them.
  external_labels:
    page: http://localhost:8470
    grafana: http://localhost:3000

rule_files: [rules.yml]

alerting:
  alert_relabel_configs:
    - {action: labeldrop, regex: page|grafana}
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: hydrowatch
    # One address per worker, so that "docker compose up --scale levels=3" is followed.
    dns_sd_configs:
      - names: [ingest, levels, percentiles, forecaster, router, detector, locator, calls, recorder, notifier]
        type: A
        port: 8470
