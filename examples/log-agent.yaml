# Tails log files. While the queue is full, reading pauses and the lines wait in their files.
# Start the collector with --feature-gates=stanza.synchronousLogEmitter. Without it, file_log
# checkpoints lines before it hands them on, and a kill, or a stop while the queue is full, loses those.
receivers:
  file_log:
    include: [/var/log/app/*.log]
    start_at: beginning
    storage: file_storage # how far each file has been read

exporters:
  carrier:
    grpc:
      endpoint: ${env:BACKEND_ENDPOINT:-backend.example.com:4317}
    queue:
      directory: /var/lib/otelcol/carrier
      max_disk_size: 1GiB

extensions:
  file_storage:
    directory: /var/lib/otelcol/checkpoints
    create_directory: true

service:
  extensions: [file_storage]
  pipelines:
    # No memory_limiter and no batch processor: file_log drops the lines that a processor refuses.
    logs: {receivers: [file_log], exporters: [carrier]}
