# The config for the systemd unit and the container image. Both keep /var/lib/otelcol across restarts.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:4317
      http:
        endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:4318

exporters:
  carrier:
    grpc:
      endpoint: ${env:BACKEND_ENDPOINT}
    queue:
      directory: /var/lib/otelcol/carrier
      max_disk_size: 4GiB
      drain_timeout: 5s

extensions:
  health_check:
    endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:13133

service:
  extensions: [health_check]
  pipelines:
    traces: {receivers: [otlp], exporters: [carrier]}
    metrics: {receivers: [otlp], exporters: [carrier]}
    logs: {receivers: [otlp], exporters: [carrier]}
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:LISTEN_ADDRESS:-127.0.0.1}
                port: 8888
                # As in the Collector's default reader. The dashboard and the alerts use the bare names.
                without_scope_info: true
                without_type_suffix: true
                without_units: true
