# A gateway that does not decode. The relay listens in place of the otlp receiver, checks each
# request and gives its bytes to Carrier. No processor can run on that data.
extensions:
  carrier_relay:
    exporter: carrier # whose queue it feeds
    protocols: # the keys of the otlp receiver
      grpc:
        endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:4317
      http:
        endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:4318

receivers:
  nop:

exporters:
  carrier:
    grpc:
      endpoint: ${env:BACKEND_ENDPOINT:-backend.example.com:4317}
    queue:
      directory: /var/lib/otelcol/carrier

service:
  extensions: [carrier_relay]
  pipelines: # these say which signals it takes
    traces: {receivers: [nop], exporters: [carrier]}
    metrics: {receivers: [nop], exporters: [carrier]}
    logs: {receivers: [nop], exporters: [carrier]}
