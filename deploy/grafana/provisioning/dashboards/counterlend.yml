apiVersion: 1
providers:
  - name: Counterlend
    type: file
    options:
      path: /etc/grafana/dashboards
