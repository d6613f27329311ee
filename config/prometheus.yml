# Merge this into your prometheus.yml.
rule_files:
  - alerts.yml

scrape_configs:
  # List every pool: each counts only its own attempts, and whichever leads exports the queue-wide gauges.
  # Give each Rerail namespace a job of its own, with a name that starts with "rerail".
  - job_name: rerail
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9747"]
