# The first of two tiers: any number of collectors, each with its own queue, in front of Kafka.
# kafka-consumer.yaml is the second.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:4317
      http:
        endpoint: ${env:LISTEN_ADDRESS:-127.0.0.1}:4318

exporters:
  carrier:
    exporter:
      kafka:
        brokers: ["${env:KAFKA_BROKER:-kafka.example.com:9092}"]
        partition_metrics_by_resource_attributes: true # Kafka keeps order only within a partition
        producer:
          required_acks: -1 # Carrier lets go of a batch on this word, so wait for every in-sync replica
          compression: zstd
    batch:
      max_size: 900kB # a batch of traces or logs is one message, and the limit is 1,000,000 bytes before compression
    queue:
      directory: /var/lib/otelcol/carrier

service:
  pipelines:
    traces: {receivers: [otlp], exporters: [carrier]}
    metrics: {receivers: [otlp], exporters: [carrier]}
    logs: {receivers: [otlp], exporters: [carrier]}
