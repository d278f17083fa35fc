apiVersion: 1

providers:
  - name: hydrowatch
    folder: hydrowatch
    type: file
    allowUiUpdates: false
    options:
      path: /etc/hydrowatch/dashboards
