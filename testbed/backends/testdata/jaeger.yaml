receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_ADDRESS}

exporters:
  jaeger_storage_exporter:
    trace_storage: disk

extensions:
  jaeger_storage:
    backends:
      disk:
        badger:
          ephemeral: false
          directories: {keys: keys, values: values}
  jaeger_query:
    storage:
      traces: disk
    http:
      endpoint: ${env:QUERY_ADDRESS}
    grpc:
      endpoint: 127.0.0.1:0

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
  telemetry:
    metrics:
      level: none
