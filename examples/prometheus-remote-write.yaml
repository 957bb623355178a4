# Metrics to Prometheus by remote write. Start Prometheus with --web.enable-remote-write-receiver.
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
    exporter:
      prometheus_remote_write: # no wal, queue or retry of its own: Carrier does those
        endpoint: ${env:PROMETHEUS_URL:-http://prometheus.example.com:9090}/api/v1/write
    queue:
      directory: /var/lib/otelcol/carrier

service:
  pipelines:
    metrics: {receivers: [otlp], exporters: [carrier]}
