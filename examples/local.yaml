# What `make run` starts. It needs no outside service: Carrier sends to a second
# receiver in the same process, which prints what arrives.
#
#   curl --json @examples/span.json http://127.0.0.1:4318/v1/traces
#   curl -s http://localhost:8888/metrics | grep carrier
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318
  otlp/backend:
    protocols:
      grpc:
        endpoint: 127.0.0.1:14317

exporters:
  carrier:
    grpc:
      endpoint: 127.0.0.1:14317
      tls:
        insecure: true
    queue:
      directory: ./data
  debug:
    verbosity: normal

service:
  pipelines:
    traces: {receivers: [otlp], exporters: [carrier]}
    metrics: {receivers: [otlp], exporters: [carrier]}
    logs: {receivers: [otlp], exporters: [carrier]}
    traces/backend: {receivers: [otlp/backend], exporters: [debug]}
    metrics/backend: {receivers: [otlp/backend], exporters: [debug]}
    logs/backend: {receivers: [otlp/backend], exporters: [debug]}
