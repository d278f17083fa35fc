apiVersion: 1

datasources:
  - name: hydrowatch results
    uid: hydrowatch-postgres
    type: grafana-postgresql-datasource
    access: proxy
    url: postgres:5432
    user: hydrowatch_reader
    editable: false
    jsonData:
      database: hydrowatch
      sslmode: disable # the database is on Compose's private network
      postgresVersion: 1500
    secureJsonData:
      # Without braces: Grafana would expand that form twice, and spoil a password with a "$" in it.
      password: $READER_PASSWORD

  - name: hydrowatch metrics
    uid: hydrowatch-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    editable: false
    jsonData:
      timeInterval: 30s
      manageAlerts: true
      alertmanagerUid: hydrowatch-alertmanager

  - name: hydrowatch alerts
    uid: hydrowatch-alertmanager
    type: alertmanager
    access: proxy
    url: http://alertmanager:9093
    editable: false
    jsonData:
      implementation: prometheus
      handleGrafanaManagedAlerts: false
