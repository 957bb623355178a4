# A gateway for many tenants. Each value of X-Scope-OrgID gets a lane of its own, with its
# own backlog, retries and share of the disk, and goes on to the backend as the same header.
# The gateway believes that header, so put authentication in front of it.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:4317
        include_metadata: true # without it, Carrier sees no header
      http:
        endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:4318
        include_metadata: true

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 2000

exporters:
  carrier:
    http:
      endpoint: ${env:BACKEND_URL:-https://backend.example.com:4318}
      auth:
        authenticator: bearertokenauth
    queue:
      directory: /var/lib/otelcol/carrier
      metadata_keys: [X-Scope-OrgID]
      ring_size: 64MiB
      max_disk_size: 100GiB
      max_age: 24h
      senders: 32

extensions:
  bearertokenauth:
    filename: /etc/otelcol/backend-token
  health_check:
    endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:13133

service:
  extensions: [bearertokenauth, health_check]
  pipelines:
    traces: {receivers: [otlp], processors: [memory_limiter], exporters: [carrier]}
    metrics: {receivers: [otlp], processors: [memory_limiter], exporters: [carrier]}
    logs: {receivers: [otlp], processors: [memory_limiter], exporters: [carrier]}
