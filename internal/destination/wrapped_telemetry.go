package destination

import (
	"strings"
	"sync"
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
func innerSettings(set exporter.Settings, inner component.Type, skipped *skippedLines) exporter.Settings {
	set.ID = component.NewIDWithName(inner, set.ID.String())
	set.MeterProvider = innerMeters{set.MeterProvider}
	set.Logger = set.Logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return innerCore{core, skipped} }))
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

// innerCore passes a wrapped exporter's log on, and counts the warnings and errors that the Collector's
// sampling skips: such a line can be the only report of a loss, as after a partial success.
type innerCore struct {
	zapcore.Core
	skipped *skippedLines
}

func (c innerCore) With(fields []zapcore.Field) zapcore.Core {
	return innerCore{c.Core.With(fields), c.skipped}
}

func (c innerCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if strings.HasPrefix(entry.Message, "Exporting failed. Rejecting data.") {
		// Untrue here: Carrier keeps the data. The line also advises turning the queue on.
		return checked
	}
	if checked = c.Core.Check(entry, checked); checked == nil && entry.Level >= zapcore.WarnLevel && c.Enabled(entry.Level) {
		c.skipped.add(entry.Message)
	}
	return checked
}

// skippedLines reports, a minute after the first, how often each message was skipped.
type skippedLines struct {
	logger *zap.Logger
	mu     sync.Mutex
	counts map[string]int // nil while there is nothing to report
}

func (s *skippedLines) add(message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts = make(map[string]int)
		time.AfterFunc(time.Minute, s.report)
	}
	s.counts[message]++
}

func (s *skippedLines) report() {
	s.mu.Lock()
	counts := s.counts
	s.counts = nil
	s.mu.Unlock()
	if counts != nil {
		s.logger.Warn("Log sampling skipped lines of the wrapped exporter, which may report lost data.", zap.Any("lines", counts))
	}
}

// innerHost keeps a wrapped exporter from setting Carrier's status, where its "OK" would hide a full disk.
type innerHost struct {
	component.Host
	hostcapabilities.ComponentFactory
	logger *zap.Logger
}

var _ componentstatus.Reporter = innerHost{}

func newInnerHost(host component.Host, factories hostcapabilities.ComponentFactory, logger *zap.Logger) innerHost {
	// Kafka's exporter reports each connection that fails.
	onceAMinute := func(core zapcore.Core) zapcore.Core { return zapcore.NewSamplerWithOptions(core, time.Minute, 1, 0) }
	return innerHost{host, factories, logger.WithOptions(zap.WrapCore(onceAMinute))}
}

func (h innerHost) Report(event *componentstatus.Event) {
	if err := event.Err(); err != nil {
		h.logger.Warn("The wrapped exporter reports trouble", zap.String("reason", secrets(nil).reason(event.Status().String(), err.Error())))
	}
}
