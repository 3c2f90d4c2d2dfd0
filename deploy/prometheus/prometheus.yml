global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [measures.yml, alerts.yml]

# Alerts show at /alerts. To have them sent to someone, name your Alertmanager:
# alerting:
#   alertmanagers:
#     - static_configs: [{ targets: ["alertmanager:9093"] }]

scrape_configs:
  - job_name: counterlend
    # A metrics key. Without one, the scrape has no business figures.
    authorization:
      credentials_file: /var/lib/metrics-key/key
    # One target for each replica, never a load balancer in front of several.
    static_configs:
      - targets: ["counterlend:8000"]
