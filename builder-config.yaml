# The distribution that `make collector` builds with the OpenTelemetry Collector Builder.
# It holds the stock exporters too, so that one binary serves both sides of a comparison.
dist:
  module: github.com/otelcarrier/otelcol-carrier
  name: otelcol-carrier
  description: OpenTelemetry Collector with the Carrier exporter
  version: 0.1.0
  output_path: ./dist

exporters:
  - gomod: github.com/otelcarrier/carrier v0.0.0
    import: github.com/otelcarrier/carrier/exporter/carrierexporter
    path: .
  - gomod: go.opentelemetry.io/collector/exporter/debugexporter v0.166.0
  - gomod: go.opentelemetry.io/collector/exporter/nopexporter v0.166.0
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter v0.166.0
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter v0.166.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/kafkaexporter v0.165.1
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/prometheusremotewriteexporter v0.166.0

receivers:
  - gomod: go.opentelemetry.io/collector/receiver/nopreceiver v0.166.0
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.166.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/receiver/filelogreceiver v0.166.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/receiver/kafkareceiver v0.165.1

processors:
  - gomod: go.opentelemetry.io/collector/processor/memorylimiterprocessor v0.166.0

extensions:
  - gomod: github.com/otelcarrier/carrier v0.0.0
    import: github.com/otelcarrier/carrier/extension/carrierrelayextension
    path: .
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/bearertokenauthextension v0.166.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/healthcheckextension v0.166.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/pprofextension v0.166.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage v0.166.0

providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.72.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.72.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/yamlprovider v1.72.0
