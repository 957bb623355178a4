# Metrics to Prometheus over OTLP. Start Prometheus with --web.enable-otlp-receiver.
#
# Prometheus refuses samples that are over an hour older than its newest. So that it takes the
# backlog of a longer outage, put this in its config:
#
#   storage: {tsdb: {out_of_order_time_window: 1d}}
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

exporters:
  carrier:
    http:
      endpoint: ${env:PROMETHEUS_URL:-http://prometheus.example.com:9090}/api/v1/otlp
    queue:
      directory: /var/lib/otelcol/carrier

service:
  pipelines:
    metrics: {receivers: [otlp], exporters: [carrier]}
