display_name: Carrier Exporter
type: carrier
github_project: otelcarrier/carrier

status:
  class: exporter
  disable_codecov_badge: true
  stability:
    alpha: [traces, metrics, logs, profiles]

sending_queue:
  support: omitted
  rationale: Carrier is itself a queue. Its settings are under `queue` and `batch`.

tests:
  host: newTestHost()
  config:
    exporter:
      nop:
    queue:
      durability: memory

attributes:
  data_type:
    description: The signal, under the name that the stock exporters give it.
    type: string
    enum: [traces, metrics, logs, profiles]
  exporter:
    description: The component id.
    type: string
  outcome:
    description: Whether the backend took the request.
    type: string
    enum: [success, failure]
  reason:
    description: Why the items were lost.
    type: string
    enum: [overwritten, expired, damaged, rejected, refused, shutdown, purged]
  reply:
    description: How the request failed. `unauthenticated` is 401 or 407, `forbidden` 403, `throttled` 429 and `invalid` 400, or their gRPC codes. `unavailable` is any other retryable reply, and `failed` any other refusal.
    type: string
    enum: [unreachable, timed_out, unauthenticated, forbidden, throttled, unavailable, too_large, invalid, failed]
  server.address:
    description: The host of a `grpc` or `http` destination.
    type: string
  server.port:
    description: Its port, if the endpoint states one.
    type: int
  tenant:
    description: The values of `metadata_keys`, or `(none)`. The first 100 tenants of a signal are named; the rest share `(other)`.
    type: string
  tier:
    description: Where the items wait.
    type: string
    enum: [ring, log]
  url.path:
    description: The path that an `http` destination posts to.
    type: string

telemetry:
  metrics:
    exporter_carrier_accepted_items:
      enabled: true
      stability: alpha
      description: Items acknowledged to their callers.
      unit: "{item}"
      attributes: [exporter, data_type]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_blocked_time:
      enabled: true
      stability: alpha
      description: Time that callers have spent waiting for room.
      unit: s
      attributes: [exporter, data_type]
      sum: {value_type: double, monotonic: true, async: true}
    exporter_carrier_dead_letter_items:
      enabled: true
      stability: alpha
      description: Items that are now stored as dead letters, from earlier runs too.
      unit: "{item}"
      attributes: [exporter]
      gauge: {value_type: int, async: true}
    exporter_carrier_dead_lettered_items:
      enabled: true
      stability: alpha
      description: Items that the backend refused for good, kept as dead letters.
      unit: "{item}"
      attributes: [exporter, data_type]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_delivered_items:
      enabled: true
      stability: alpha
      description: Items that the backend took.
      unit: "{item}"
      attributes: [exporter, data_type]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_disk_failing:
      enabled: true
      stability: alpha
      description: 1 while the disk fails, hangs or has no space, otherwise 0.
      unit: "{status}"
      attributes: [exporter]
      gauge: {value_type: int, async: true}
    exporter_carrier_disk_limit_bytes:
      enabled: true
      stability: alpha
      description: The limit on disk usage, or 0 when durability is memory.
      unit: By
      attributes: [exporter]
      gauge: {value_type: int, async: true}
    exporter_carrier_disk_usage_bytes:
      enabled: true
      stability: alpha
      description: Bytes in mirrors, logs and dead letters.
      unit: By
      attributes: [exporter]
      gauge: {value_type: int, async: true}
    exporter_carrier_dropped_items:
      enabled: true
      stability: alpha
      description: Items lost, by reason.
      unit: "{item}"
      attributes: [exporter, data_type, reason]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_evicted_dead_letter_items:
      enabled: true
      stability: alpha
      description: Dead-lettered items that gave way to newer ones.
      unit: "{item}"
      attributes: [exporter]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_failed_requests:
      enabled: true
      stability: alpha
      description: Requests that the backend did not take, by kind of reply.
      unit: "{request}"
      attributes: [exporter, data_type, reply]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_oldest_item_age:
      enabled: true
      stability: alpha
      description: Time since the oldest queued item was accepted, or 0 if there is none.
      unit: s
      attributes: [exporter, data_type]
      gauge: {value_type: double, async: true}
    exporter_carrier_queue_wait:
      enabled: true
      stability: alpha
      description: Time from the acceptance of the oldest item of a request to the start of the attempt that delivered it.
      unit: s
      attributes: [exporter, data_type]
      histogram:
        value_type: double
        bucket_boundaries: [0.05, 0.1, 0.25, 0.5, 1, 2, 5, 15, 60, 300, 900, 3600, 21600, 86400, 604800]
    exporter_carrier_queued_bytes:
      enabled: true
      stability: alpha
      description: Bytes waiting for delivery, before compression in the ring and as stored in the log.
      unit: By
      attributes: [exporter, data_type, tier]
      gauge: {value_type: int, async: true}
    exporter_carrier_queued_items:
      enabled: true
      stability: alpha
      description: Items waiting for delivery. An item is in one tier at a time.
      unit: "{item}"
      attributes: [exporter, data_type, tier]
      gauge: {value_type: int, async: true}
    exporter_carrier_recovered_items:
      enabled: true
      stability: alpha
      description: Items found on disk at start, and dead letters that have since been delivered or purged.
      unit: "{item}"
      attributes: [exporter, data_type]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_replayed_items:
      enabled: true
      stability: alpha
      description: Items delivered from the log.
      unit: "{item}"
      attributes: [exporter, data_type]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_retries:
      enabled: true
      stability: alpha
      description: Attempts that failed and will be made again.
      unit: "{request}"
      attributes: [exporter, data_type]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_send_time:
      enabled: true
      stability: alpha
      description: Time that one attempt took.
      unit: s
      attributes: [exporter, data_type, outcome]
      histogram:
        value_type: double
        bucket_boundaries: [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60]
    exporter_carrier_spilled_items:
      enabled: true
      stability: alpha
      description: Items written to the log.
      unit: "{item}"
      attributes: [exporter, data_type]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_tenant_accepted_items:
      enabled: true
      stability: alpha
      description: Items of a tenant acknowledged to their callers.
      unit: "{item}"
      attributes: [exporter, data_type, tenant]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_tenant_delivered_items:
      enabled: true
      stability: alpha
      description: Items of a tenant that the backend took.
      unit: "{item}"
      attributes: [exporter, data_type, tenant]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_tenant_failed_items:
      enabled: true
      stability: alpha
      description: Items of a tenant given up, as dead letters or dropped.
      unit: "{item}"
      attributes: [exporter, data_type, tenant]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_carrier_tenant_oldest_item_age:
      enabled: true
      stability: alpha
      description: Time since the oldest queued item of a tenant was accepted, or 0 if there is none.
      unit: s
      attributes: [exporter, data_type, tenant]
      gauge: {value_type: double, async: true}
    exporter_carrier_tenant_queued_bytes:
      enabled: true
      stability: alpha
      description: Bytes of a tenant waiting for delivery.
      unit: By
      attributes: [exporter, data_type, tenant]
      gauge: {value_type: int, async: true}
    exporter_carrier_tenant_queued_items:
      enabled: true
      stability: alpha
      description: Items of a tenant waiting for delivery.
      unit: "{item}"
      attributes: [exporter, data_type, tenant]
      gauge: {value_type: int, async: true}
    exporter_carrier_tenant_retries:
      enabled: true
      stability: alpha
      description: Attempts for a tenant that failed and will be made again.
      unit: "{request}"
      attributes: [exporter, data_type, tenant]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_enqueue_failed_log_records:
      enabled: true
      stability: alpha
      description: Number of log records whose callers got an error.
      unit: "{record}"
      attributes: [exporter]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_enqueue_failed_metric_points:
      enabled: true
      stability: alpha
      description: Number of metric points whose callers got an error.
      unit: "{datapoint}"
      attributes: [exporter]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_enqueue_failed_profile_samples:
      enabled: true
      stability: development
      description: Number of profile samples whose callers got an error.
      unit: "{sample}"
      attributes: [exporter]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_enqueue_failed_spans:
      enabled: true
      stability: alpha
      description: Number of spans whose callers got an error.
      unit: "{span}"
      attributes: [exporter]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_queue_capacity:
      enabled: true
      stability: alpha
      description: Bytes that the ring and the log can hold. The queue is full when its size reaches this.
      unit: "{batch}"
      attributes: [exporter, data_type]
      gauge: {value_type: int, async: true}
    exporter_queue_size:
      enabled: true
      stability: alpha
      description: Bytes in the ring and the log. The unit is that of the stock exporters, which keeps the name the same in Prometheus.
      unit: "{batch}"
      attributes: [exporter, data_type]
      gauge: {value_type: int, async: true}
    exporter_send_failed_log_records:
      enabled: true
      stability: alpha
      description: Number of log records given up, as dead letters or dropped.
      unit: "{record}"
      attributes: [exporter, server.address, server.port, url.path]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_send_failed_metric_points:
      enabled: true
      stability: alpha
      description: Number of metric points given up, as dead letters or dropped.
      unit: "{datapoint}"
      attributes: [exporter, server.address, server.port, url.path]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_send_failed_profile_samples:
      enabled: true
      stability: development
      description: Number of profile samples given up, as dead letters or dropped.
      unit: "{sample}"
      attributes: [exporter, server.address, server.port, url.path]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_send_failed_spans:
      enabled: true
      stability: alpha
      description: Number of spans given up, as dead letters or dropped.
      unit: "{span}"
      attributes: [exporter, server.address, server.port, url.path]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_sent_log_records:
      enabled: true
      stability: alpha
      description: Number of log records that the backend took.
      unit: "{record}"
      attributes: [exporter, server.address, server.port, url.path]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_sent_metric_points:
      enabled: true
      stability: alpha
      description: Number of metric points that the backend took.
      unit: "{datapoint}"
      attributes: [exporter, server.address, server.port, url.path]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_sent_profile_samples:
      enabled: true
      stability: development
      description: Number of profile samples that the backend took.
      unit: "{sample}"
      attributes: [exporter, server.address, server.port, url.path]
      sum: {value_type: int, monotonic: true, async: true}
    exporter_sent_spans:
      enabled: true
      stability: alpha
      description: Number of spans that the backend took.
      unit: "{span}"
      attributes: [exporter, server.address, server.port, url.path]
      sum: {value_type: int, monotonic: true, async: true}
