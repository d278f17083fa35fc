# The whole system on one host. docs/how-to/deploy.md says how to start it.
name: hydrowatch

x-hydrowatch: &hydrowatch
  build: ../..
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 1m
  logging: &logging {driver: local} # rotates, which the default driver does not
  environment: &settings
    HYDROWATCH_CONFIG: /etc/hydrowatch/hydrowatch.toml
    HYDROWATCH_KAFKA_SERVERS: kafka:9092
  volumes:
    - ./settings:/etc/hydrowatch:ro
    - ./incoming:/incoming:ro
    - demo:/demo
    - sound:/data
    - /tmp # on disk, for a worker's throw-away copy of its state
  depends_on:
    kafka: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8470/readyz', timeout=5)"]
    interval: 30s
    start_period: 1m

x-database: &database
  environment: &connection
    <<: *settings
    HYDROWATCH_DB: postgresql://hydrowatch@postgres/hydrowatch
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
  depends_on:
    kafka: {condition: service_healthy}
    postgres: {condition: service_healthy}

services:
  ingest: {<<: *hydrowatch, command: serve ingest}
  levels: {<<: *hydrowatch, command: serve levels}
  percentiles: {<<: *hydrowatch, command: serve percentiles}
  forecaster: {<<: *hydrowatch, command: serve forecaster}
  router: {<<: *hydrowatch, command: serve router}
  detector: {<<: *hydrowatch, command: serve detector}
  locator: {<<: *hydrowatch, command: serve locator}
  calls: {<<: *hydrowatch, command: serve calls}
  recorder:
    <<: [*database, *hydrowatch]
    command: serve recorder
    ports: ["127.0.0.1:8470:8470"]
  # Put the addresses in .env: docs/reference/notifications.md says how to write them.
  notifier:
    <<: [*database, *hydrowatch]
    profiles: [notify]
    command: serve notifier
    environment:
      <<: *connection
      HYDROWATCH_NOTIFY_URLS: ${NOTIFY_URLS:-}
      HYDROWATCH_NOTIFY_OCEAN: ${NOTIFY_OCEAN:-}
      HYDROWATCH_NOTIFY_INSTRUMENT: ${NOTIFY_INSTRUMENT:-}
      HYDROWATCH_NOTIFY_PAGE_URL: ${NOTIFY_PAGE_URL:-http://127.0.0.1:8470}

  # For single commands: docker compose run --rm cli status
  cli:
    <<: [*database, *hydrowatch]
    profiles: [cli]
    restart: "no"
    healthcheck: {disable: true}

  simulated-station:
    <<: *hydrowatch
    profiles: [demo]
    command: demo --kafka kafka:9092
    environment:
      <<: *settings
      HYDROWATCH_INVENTORY: /demo
      HYDROWATCH_CALLS_SENSORS: /demo/.sensors.csv
    restart: "no"
    healthcheck: {disable: true}

  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    logging: *logging
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,OUTSIDE://:9094,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,OUTSIDE://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    ports: ["127.0.0.1:9094:9094"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, localhost:9092]
      interval: 20s
      start_period: 1m

  postgres:
    image: postgres:17
    restart: unless-stopped
    logging: *logging
    shm_size: 256m
    environment:
      POSTGRES_USER: hydrowatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      READER_PASSWORD: ${READER_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ../postgres/reader.sql:/docker-entrypoint-initdb.d/reader.sql:ro
    ports: ["127.0.0.1:5433:5432"]
    healthcheck:
      # Over TCP: during its first start the server answers on its socket before it is ready.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hydrowatch]
      interval: 10s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    logging: *logging
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --web.external-url=http://localhost:9090
      # Send all alerts at each evaluation, so that a restarted Alertmanager has faults before what they mute.
      - --rules.alert.resend-delay=1s
      # Remember across a restart how long each alert has lasted.
      - --rules.alert.for-grace-period=1m
    volumes: [../prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    logging: *logging
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address=
    volumes: [../alertmanager:/etc/alertmanager:ro, alertmanager:/alertmanager]
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    logging: *logging
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/hydrowatch/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      READER_PASSWORD: ${READER_PASSWORD:?set it in .env}
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/hydrowatch/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

volumes:
  alertmanager:
  demo:
  grafana:
  kafka:
  postgres:
  prometheus:
  sound:
