# Each alert has a section of its name in docs/operations.md. Scrape at least once a minute.
groups:
  - name: carrier
    rules:
      # Damage and expiry are often found at start, before the first scrape, where increase() sees no step.
      # So in a young process any count above zero is news.
      - alert: CarrierDataDropped
        expr: |
          increase(otelcol_exporter_carrier_dropped_items{reason!="purged"}[15m]) > 0
          or (otelcol_exporter_carrier_dropped_items{reason!="purged"} > 0 and on (job, instance) otelcol_process_uptime < 900)
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.exporter }} on {{ $labels.instance }} lost acknowledged {{ $labels.data_type }}: {{ $labels.reason }}."

      # It lasts, across restarts too, until the dead letters are resent or purged.
      - alert: CarrierDeadLetters
        expr: otelcol_exporter_carrier_dead_letter_items > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.exporter }} on {{ $labels.instance }} holds {{ $value | humanize }} items that the backend refused."

      - alert: CarrierDiskFailing
        expr: otelcol_exporter_carrier_disk_failing > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The disk of {{ $labels.exporter }} on {{ $labels.instance }} is failing or full."

      - alert: CarrierCredentialsRefused
        expr: rate(otelcol_exporter_carrier_failed_requests{reply=~"unauthenticated|forbidden"}[3m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The backend of {{ $labels.exporter }} on {{ $labels.instance }} refuses {{ $labels.data_type }} as {{ $labels.reply }}."

      # The window is shorter than the wait, so that one refusal, which its client retries, wakes nobody.
      - alert: CarrierRefusingData
        expr: |
          rate(otelcol_exporter_enqueue_failed_spans{exporter=~"carrier(/.+)?"}[3m]) > 0
          or rate(otelcol_exporter_enqueue_failed_metric_points{exporter=~"carrier(/.+)?"}[3m]) > 0
          or rate(otelcol_exporter_enqueue_failed_log_records{exporter=~"carrier(/.+)?"}[3m]) > 0
          or rate(otelcol_exporter_enqueue_failed_profile_samples{exporter=~"carrier(/.+)?"}[3m]) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.exporter }} on {{ $labels.instance }} is turning its clients away."

      - alert: CarrierQueueFilling
        expr: |
          otelcol_exporter_queue_size{exporter=~"carrier(/.+)?"} / otelcol_exporter_queue_capacity > 0.8
          or (
            otelcol_exporter_queue_size{exporter=~"carrier(/.+)?"} / otelcol_exporter_queue_capacity > 0.2
            and predict_linear(otelcol_exporter_queue_size[10m], 3600) > otelcol_exporter_queue_capacity
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.exporter }} on {{ $labels.instance }} is running out of room for {{ $labels.data_type }}: {{ $value | humanizePercentage }} full."

      - alert: CarrierNotDelivering
        expr: |
          otelcol_exporter_carrier_oldest_item_age > 300
          and rate(otelcol_exporter_carrier_delivered_items[5m]) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.exporter }} on {{ $labels.instance }} is delivering no {{ $labels.data_type }}. The oldest have waited {{ $value | humanizeDuration }}."

      - alert: CarrierFallingBehind
        expr: |
          otelcol_exporter_carrier_oldest_item_age > 900
          and deriv(otelcol_exporter_carrier_oldest_item_age[10m]) >= 0
          and rate(otelcol_exporter_carrier_delivered_items[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.exporter }} on {{ $labels.instance }} is delivering {{ $labels.data_type }}, but not catching up. The oldest have waited {{ $value | humanizeDuration }}."

      # Needs an instance label that outlives a restart: on Kubernetes the pod's name, not its address.
      - alert: CarrierBacklogLeftBehind
        expr: |
          last_over_time(otelcol_exporter_carrier_queued_items{tier="log"}[2h]) > 0
          unless on (job, instance, exporter, data_type) otelcol_exporter_carrier_queued_items
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.exporter }} on {{ $labels.instance }} is gone. It last reported {{ $value | humanize }} items of {{ $labels.data_type }} on disk."
