# The second of two tiers: reads what kafka-producer.yaml wrote, and sends it to the backend.
receivers:
  kafka:
    brokers: ["${env:KAFKA_BROKER:-kafka.example.com:9092}"]
    initial_offset: earliest
    message_marking:
      after: true # an offset is committed only once Carrier has acknowledged its message
      on_permanent_error: true # a message that cannot be decoded does not block its partition
    error_backoff: # while Carrier is full, the backlog waits in Kafka
      enabled: true
      initial_interval: 1s
      max_interval: 10s
      multiplier: 1.5
      max_elapsed_time: 0

exporters:
  carrier:
    grpc:
      endpoint: ${env:BACKEND_ENDPOINT:-backend.example.com:4317}
    queue:
      directory: /var/lib/otelcol/carrier
      max_disk_size: 512MiB

service:
  pipelines:
    traces: {receivers: [kafka], exporters: [carrier]}
    metrics: {receivers: [kafka], exporters: [carrier]}
    logs: {receivers: [kafka], exporters: [carrier]}
