# An agent on each host, which rides out a gateway's outages and its own restarts.
# There is no batch processor: it would acknowledge from memory, and Carrier batches.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 400

exporters:
  carrier:
    grpc:
      endpoint: ${env:GATEWAY_ENDPOINT:-gateway.example.com:4317}
    queue:
      directory: /var/lib/otelcol/carrier
      ring_size: 8MiB
      max_disk_size: 1GiB

extensions:
  health_check:
    endpoint: 127.0.0.1:13133

service:
  extensions: [health_check]
  pipelines:
    traces: {receivers: [otlp], processors: [memory_limiter], exporters: [carrier]}
    metrics: {receivers: [otlp], processors: [memory_limiter], exporters: [carrier]}
    logs: {receivers: [otlp], processors: [memory_limiter], exporters: [carrier]}
