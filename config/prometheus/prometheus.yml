# prometheus --config.file config/prometheus/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: warmprefix
    static_configs:
      - targets: ["127.0.0.1:8485"]
