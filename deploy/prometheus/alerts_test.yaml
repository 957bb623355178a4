# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a drop fires at once and clears after a quiet stretch
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_carrier_dropped_items{job="otel", instance="a", exporter="carrier", data_type="logs", reason="overwritten"}'
        values: 0x19 40x30
      - series: 'otelcol_exporter_carrier_dropped_items{job="otel", instance="a", exporter="carrier", data_type="logs", reason="damaged"}'
        values: 0x50
      - series: 'otelcol_exporter_carrier_dropped_items{job="otel", instance="a", exporter="carrier", data_type="logs", reason="purged"}'
        values: 0x3 40x46
      - series: 'otelcol_process_uptime{job="otel", instance="a"}'
        values: 0+60x50
    alert_rule_test:
      - {alertname: CarrierDataDropped, eval_time: 5m, exp_alerts: []}
      - {alertname: CarrierDataDropped, eval_time: 19m, exp_alerts: []}
      - alertname: CarrierDataDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: otel, instance: a, exporter: carrier, data_type: logs, reason: overwritten}
            exp_annotations: {summary: "carrier on a lost acknowledged logs: overwritten."}
      - {alertname: CarrierDataDropped, eval_time: 36m, exp_alerts: []}

  - name: a drop before the first scrape fires
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_carrier_dropped_items{job="otel", instance="a", exporter="carrier", data_type="logs", reason="damaged"}'
        values: 40x20
      - series: 'otelcol_process_uptime{job="otel", instance="a"}'
        values: 30+60x20
    alert_rule_test:
      - alertname: CarrierDataDropped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: otel, instance: a, exporter: carrier, data_type: logs, reason: damaged}
            exp_annotations: {summary: "carrier on a lost acknowledged logs: damaged."}
      - {alertname: CarrierDataDropped, eval_time: 16m, exp_alerts: []}

  - name: an old drop stays quiet when Prometheus first sees it
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_carrier_dropped_items{job="otel", instance="a", exporter="carrier", data_type="logs", reason="damaged"}'
        values: 40x20
      - series: 'otelcol_process_uptime{job="otel", instance="a"}'
        values: 86400+60x20
    alert_rule_test:
      - {alertname: CarrierDataDropped, eval_time: 1m, exp_alerts: []}

  - name: dead letters fire for as long as they are stored
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_carrier_dead_letter_items{job="otel", instance="a", exporter="carrier"}'
        values: 5x39 0x5
    alert_rule_test:
      - alertname: CarrierDeadLetters
        eval_time: 39m
        exp_alerts:
          - exp_labels: {severity: warning, job: otel, instance: a, exporter: carrier}
            exp_annotations: {summary: "carrier on a holds 5 items that the backend refused."}
      - {alertname: CarrierDeadLetters, eval_time: 40m, exp_alerts: []}

  - name: a disk that keeps failing fires, but not one failure
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_carrier_disk_failing{job="otel", instance="a", exporter="carrier"}'
        values: 0 1 0 0 1 1 0
    alert_rule_test:
      - {alertname: CarrierDiskFailing, eval_time: 1m, exp_alerts: []}
      - alertname: CarrierDiskFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: otel, instance: a, exporter: carrier}
            exp_annotations: {summary: "The disk of carrier on a is failing or full."}
      - {alertname: CarrierDiskFailing, eval_time: 6m, exp_alerts: []}

  - name: an expired token fires, but not a throttle, nor one refusal
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_carrier_failed_requests{job="otel", instance="a", exporter="carrier", data_type="logs", reply="unauthenticated"}'
        values: 0+2x10
      - series: 'otelcol_exporter_carrier_failed_requests{job="otel", instance="a", exporter="carrier", data_type="logs", reply="throttled"}'
        values: 0+2x10
      - series: 'otelcol_exporter_carrier_failed_requests{job="otel", instance="a", exporter="carrier", data_type="logs", reply="forbidden"}'
        values: 0 1x9
    alert_rule_test:
      - alertname: CarrierCredentialsRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: otel, instance: a, exporter: carrier, data_type: logs, reply: unauthenticated}
            exp_annotations: {summary: "The backend of carrier on a refuses logs as unauthenticated."}

  - name: lasting refusals of any signal fire, but not a single one, nor a stock exporter's
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_enqueue_failed_spans{job="otel", instance="a", exporter="carrier/traces"}'
        values: 0+10x10
      - series: 'otelcol_exporter_enqueue_failed_metric_points{job="otel", instance="a", exporter="carrier/metrics"}'
        values: 0+10x10
      - series: 'otelcol_exporter_enqueue_failed_log_records{job="otel", instance="a", exporter="carrier/logs"}'
        values: 0+10x10
      - series: 'otelcol_exporter_enqueue_failed_profile_samples{job="otel", instance="a", exporter="carrier/profiles"}'
        values: 0+10x10
      - series: 'otelcol_exporter_enqueue_failed_spans{job="otel", instance="a", exporter="carrier"}'
        values: 0 10x9
      - series: 'otelcol_exporter_enqueue_failed_spans{job="otel", instance="a", exporter="otlp_grpc"}'
        values: 0+10x10
    alert_rule_test:
      - {alertname: CarrierRefusingData, eval_time: 5m, exp_alerts: []}
      - alertname: CarrierRefusingData
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: otel, instance: a, exporter: carrier/traces}
            exp_annotations: {summary: "carrier/traces on a is turning its clients away."}
          - exp_labels: {severity: critical, job: otel, instance: a, exporter: carrier/metrics}
            exp_annotations: {summary: "carrier/metrics on a is turning its clients away."}
          - exp_labels: {severity: critical, job: otel, instance: a, exporter: carrier/logs}
            exp_annotations: {summary: "carrier/logs on a is turning its clients away."}
          - exp_labels: {severity: critical, job: otel, instance: a, exporter: carrier/profiles}
            exp_annotations: {summary: "carrier/profiles on a is turning its clients away."}

  - name: a queue that is nearly full fires, but not a stock exporter's
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_queue_size{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 850x10
      - series: 'otelcol_exporter_queue_capacity{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 1000x10
      - series: 'otelcol_exporter_queue_size{job="otel", instance="a", exporter="otlp_grpc", data_type="logs"}'
        values: 850x10
      - series: 'otelcol_exporter_queue_capacity{job="otel", instance="a", exporter="otlp_grpc", data_type="logs"}'
        values: 1000x10
    alert_rule_test:
      - alertname: CarrierQueueFilling
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: otel, instance: a, exporter: carrier, data_type: logs}
            exp_annotations: {summary: "carrier on a is running out of room for logs: 85% full."}

  - name: a queue that will be full within the hour fires early
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_queue_size{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 0+20x20
      - series: 'otelcol_exporter_queue_capacity{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 1000x20
    alert_rule_test:
      - {alertname: CarrierQueueFilling, eval_time: 10m, exp_alerts: []}
      - alertname: CarrierQueueFilling
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: otel, instance: a, exporter: carrier, data_type: logs}
            exp_annotations: {summary: "carrier on a is running out of room for logs: 30% full."}

  - name: a queue that grows slowly stays quiet
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_queue_size{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 400+2x20
      - series: 'otelcol_exporter_queue_capacity{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 1000x20
    alert_rule_test:
      - {alertname: CarrierQueueFilling, eval_time: 20m, exp_alerts: []}

  - name: an outage fires one alert, and its recovery none
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_carrier_oldest_item_age{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 0+60x40 2340-30x40
      - series: 'otelcol_exporter_carrier_delivered_items{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 100x40 200+100x40
    alert_rule_test:
      - {alertname: CarrierNotDelivering, eval_time: 5m, exp_alerts: []}
      - alertname: CarrierNotDelivering
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: otel, instance: a, exporter: carrier, data_type: logs}
            exp_annotations: {summary: "carrier on a is delivering no logs. The oldest have waited 10m 0s."}
      - {alertname: CarrierFallingBehind, eval_time: 40m, exp_alerts: []}
      - {alertname: CarrierNotDelivering, eval_time: 42m, exp_alerts: []}
      - {alertname: CarrierFallingBehind, eval_time: 60m, exp_alerts: []}

  - name: an idle queue stays quiet
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_carrier_oldest_item_age{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 0x20
      - series: 'otelcol_exporter_carrier_delivered_items{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 100x20
    alert_rule_test:
      - {alertname: CarrierNotDelivering, eval_time: 20m, exp_alerts: []}

  - name: a backlog that ages while data flows fires
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_carrier_oldest_item_age{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 0+60x40
      - series: 'otelcol_exporter_carrier_delivered_items{job="otel", instance="a", exporter="carrier", data_type="logs"}'
        values: 0+100x40
    alert_rule_test:
      - {alertname: CarrierFallingBehind, eval_time: 25m, exp_alerts: []}
      - alertname: CarrierFallingBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: otel, instance: a, exporter: carrier, data_type: logs}
            exp_annotations: {summary: "carrier on a is delivering logs, but not catching up. The oldest have waited 35m 0s."}
      - {alertname: CarrierNotDelivering, eval_time: 35m, exp_alerts: []}

  - name: a collector that goes away with a backlog fires
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_carrier_queued_items{job="otel", instance="a", exporter="carrier", data_type="logs", tier="log"}'
        values: 5000x5 stale
    alert_rule_test:
      - {alertname: CarrierBacklogLeftBehind, eval_time: 10m, exp_alerts: []}
      - alertname: CarrierBacklogLeftBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: otel, instance: a, exporter: carrier, data_type: logs, tier: log}
            exp_annotations: {summary: "carrier on a is gone. It last reported 5k items of logs on disk."}

  - name: a restart, or leaving with an empty log, stays quiet
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_carrier_queued_items{job="otel", instance="a", exporter="carrier", data_type="logs", tier="log"}'
        values: 5000x5 stale _x3 5000x20
      - series: 'otelcol_exporter_carrier_queued_items{job="otel", instance="a", exporter="carrier/b", data_type="logs", tier="log"}'
        values: 5000 0x4 stale
      - series: 'otelcol_exporter_carrier_queued_items{job="otel", instance="a", exporter="carrier/b", data_type="logs", tier="ring"}'
        values: 70x5 stale
    alert_rule_test:
      - {alertname: CarrierBacklogLeftBehind, eval_time: 20m, exp_alerts: []}
