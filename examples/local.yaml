# What `make run` starts. It needs no outside service: Carrier sends to a second
# receiver in the same process, which prints what arrives.
#
#   curl -H 'Content-Type: application/json' -d @examples/span.json http://127.0.0.1:4318/v1/traces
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
      http:
        endpoint: 127.0.0.1:14318

exporters:
  carrier:
    http:
      endpoint: http://127.0.0.1:14318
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
