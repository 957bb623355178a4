# A box that loses power without warning, is offline for days, and has a thin link.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

exporters:
  # Traces and logs: when the link returns, what is happening now goes first.
  carrier:
    http: &backend
      endpoint: ${env:BACKEND_URL:-https://backend.example.com:4318}
    timeout: 2m
    retry_on_failure:
      max_interval: 2m
    batch:
      flush_timeout: 5s # larger batches compress better
    queue:
      directory: /var/lib/otelcol/carrier
      durability: power
      policy: overwrite # a full disk costs the oldest data, and never holds up the application
      order: fresh_first
      ring_size: 4MiB
      max_disk_size: 16GiB
      max_age: 336h # 14 days
      senders: 2
      replay_rate_limit: 256KiB # leaves some of the link free
  # Metrics keep their default order, strict, which Prometheus needs.
  carrier/metrics:
    http: *backend
    timeout: 2m
    retry_on_failure:
      max_interval: 2m
    batch:
      flush_timeout: 5s
    queue:
      directory: /var/lib/otelcol/carrier
      durability: power
      policy: overwrite
      ring_size: 4MiB
      max_disk_size: 4GiB
      max_age: 336h
      replay_rate_limit: 128KiB

service:
  pipelines:
    traces: {receivers: [otlp], exporters: [carrier]}
    metrics: {receivers: [otlp], exporters: [carrier/metrics]}
    logs: {receivers: [otlp], exporters: [carrier]}
