# The same data to two backends, either of which may be down for long.
#
# A client gets one answer for both exporters. If a full queue refused a request, the client would send it
# again and again, and the healthy backend would get only those repeats. Under overwrite no queue refuses:
# a backend that is down for longer than its max_disk_size lasts loses its oldest data, which is counted.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

exporters:
  carrier/first:
    grpc:
      endpoint: ${env:FIRST_ENDPOINT:-first.example.com:4317}
    queue: &queue
      directory: /var/lib/otelcol/carrier
      policy: overwrite
      max_disk_size: 4GiB # for each backend
  carrier/second:
    grpc:
      endpoint: ${env:SECOND_ENDPOINT:-second.example.com:4317}
    queue: *queue

service:
  pipelines:
    traces: {receivers: [otlp], exporters: [carrier/first, carrier/second]}
    metrics: {receivers: [otlp], exporters: [carrier/first, carrier/second]}
    logs: {receivers: [otlp], exporters: [carrier/first, carrier/second]}
