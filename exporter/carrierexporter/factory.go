package carrierexporter

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/xexporter"

	"github.com/otelcarrier/carrier/exporter/carrierexporter/internal/metadata"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// NewFactory returns the factory of the carrier exporter.
func NewFactory() exporter.Factory {
	r := &registry{carriers: map[registryKey]*carrier{}}
	return xexporter.NewFactory(metadata.Type, createDefaultConfig,
		xexporter.WithTraces(func(_ context.Context, set exporter.Settings, cfg component.Config) (exporter.Traces, error) {
			return r.newInstance(set, cfg.(*Config), otlpwire.Traces)
		}, metadata.TracesStability),
		xexporter.WithMetrics(func(_ context.Context, set exporter.Settings, cfg component.Config) (exporter.Metrics, error) {
			return r.newInstance(set, cfg.(*Config), otlpwire.Metrics)
		}, metadata.MetricsStability),
		xexporter.WithLogs(func(_ context.Context, set exporter.Settings, cfg component.Config) (exporter.Logs, error) {
			return r.newInstance(set, cfg.(*Config), otlpwire.Logs)
		}, metadata.LogsStability),
		xexporter.WithProfiles(func(_ context.Context, set exporter.Settings, cfg component.Config) (xexporter.Profiles, error) {
			return r.newInstance(set, cfg.(*Config), otlpwire.Profiles)
		}, metadata.ProfilesStability),
	)
}
