//go:generate mdatagen metadata.yaml

// Package carrierexporter is an OpenTelemetry Collector exporter that keeps what it
// acknowledges through backend outages and crashes, and sends it on over OTLP/gRPC,
// OTLP/HTTP or any other exporter.
package carrierexporter
