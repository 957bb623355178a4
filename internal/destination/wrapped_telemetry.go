package destination

import (
	"strings"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/service/hostcapabilities"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// innerSettings returns a wrapped exporter's settings. Carrier accounts for the data and reports
// outages, so the exporter keeps only the telemetry that is its own.
func innerSettings(set exporter.Settings, inner component.Type) exporter.Settings {
	set.ID = component.NewIDWithName(inner, set.ID.String())
	set.MeterProvider = innerMeters{set.MeterProvider}
	set.Logger = set.Logger.WithOptions(zap.WrapCore(newQuietCore))
	return set
}

// innerMeters drops exporterhelper's otelcol_exporter_* metrics, which would count each item again.
type innerMeters struct{ metric.MeterProvider }

func (m innerMeters) Meter(scope string, options ...metric.MeterOption) metric.Meter {
	if strings.HasPrefix(scope, "go.opentelemetry.io/collector/exporter/exporterhelper") {
		return noop.Meter{}
	}
	return m.MeterProvider.Meter(scope, options...)
}

// quietCore lets each warning or error through once a minute, rather than once an attempt.
type quietCore struct {
	zapcore.Core
	sampled zapcore.Core
}

func newQuietCore(core zapcore.Core) zapcore.Core {
	return quietCore{core, zapcore.NewSamplerWithOptions(core, time.Minute, 1, 0)}
}

func (c quietCore) With(fields []zapcore.Field) zapcore.Core {
	return quietCore{c.Core.With(fields), c.sampled.With(fields)}
}

func (c quietCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	switch {
	case strings.HasPrefix(entry.Message, "Exporting failed. Rejecting data."):
		// Untrue here: Carrier keeps the data. The line also advises turning the queue on.
		return checked
	case entry.Level >= zapcore.WarnLevel:
		return c.sampled.Check(entry, checked)
	default:
		return c.Core.Check(entry, checked)
	}
}

// innerHost keeps a wrapped exporter from setting Carrier's status, where its "OK" would hide a full disk.
type innerHost struct {
	component.Host
	hostcapabilities.ComponentFactory
	logger *zap.Logger
}

var _ componentstatus.Reporter = innerHost{}

func (h innerHost) Report(event *componentstatus.Event) {
	if err := event.Err(); err != nil {
		h.logger.Warn("The wrapped exporter reports trouble", zap.String("reason", secrets(nil).reason(event.Status().String(), err.Error())))
	}
}
