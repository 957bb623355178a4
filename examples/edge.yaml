# A box that loses power without warning, is offline for days, and has a thin link.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

exporters:
  # Metrics and logs go in order. Prometheus and Loki refuse a backlog once they have seen newer data.
  carrier: &edge
    http:
      endpoint: ${env:BACKEND_URL:-https://backend.example.com:4318}
    timeout: 2m
    retry_on_failure:
      max_interval: 2m
    batch:
      flush_timeout: 5s # larger batches compress better
    queue: &queue
      directory: /var/lib/otelcol/carrier
      durability: power
      policy: overwrite # a full disk costs the oldest data, and never holds up the application
      order: strict
      ring_size: 4MiB
      max_disk_size: 10GiB
      max_age: 14d
      senders: 2
      replay_rate_limit: 192KiB # for each exporter; leaves some of the link free
  # Traces need no order: when the link returns, what is happening now goes first.
  carrier/traces:
    <<: *edge
    queue:
      <<: *queue
      order: fresh_first

service:
  pipelines:
    traces: {receivers: [otlp], exporters: [carrier/traces]}
    metrics: {receivers: [otlp], exporters: [carrier]}
    logs: {receivers: [otlp], exporters: [carrier]}
