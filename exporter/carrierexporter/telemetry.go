package carrierexporter

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/otelcarrier/carrier/exporter/carrierexporter/internal/metadata"
	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// telemetry publishes an engine's figures. It reads them when they are collected, so
// accepting data costs it nothing.
type telemetry struct {
	*metadata.TelemetryBuilder
	meter        metric.Meter
	registration metric.Registration
	exporter     attribute.KeyValue
	signals      [len(otlpwire.Signals)]signalTelemetry

	// mu keeps snapshots in order for tenants, when several readers collect at once.
	mu      sync.Mutex
	tenants *tenantLedger // nil without metadata_keys
}

type signalTelemetry struct {
	// The stock exporters have these instruments once for each signal.
	sent, sendFailed, enqueueFailed metric.Int64Observable
	// endpoint holds the attributes of sent and sendFailed.
	endpoint metric.MeasurementOption
	// The attributes of an attempt's measurements.
	waited, delivered, failed metric.MeasurementOption
	failures                  [reply.Kinds]atomic.Int64 // requests
}

const delivery = reply.Kind(reply.Delivered)

func newTelemetry(set exporter.Settings, cfg *Config) (*telemetry, error) {
	b, err := metadata.NewTelemetryBuilder(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	t := &telemetry{
		TelemetryBuilder: b,
		meter:            metadata.Meter(set.TelemetrySettings),
		exporter:         attribute.String("exporter", set.ID.String()),
	}
	for signal, stock := range map[otlpwire.Signal][3]metric.Int64Observable{
		otlpwire.Traces:   {b.ExporterSentSpans, b.ExporterSendFailedSpans, b.ExporterEnqueueFailedSpans},
		otlpwire.Metrics:  {b.ExporterSentMetricPoints, b.ExporterSendFailedMetricPoints, b.ExporterEnqueueFailedMetricPoints},
		otlpwire.Logs:     {b.ExporterSentLogRecords, b.ExporterSendFailedLogRecords, b.ExporterEnqueueFailedLogRecords},
		otlpwire.Profiles: {b.ExporterSentProfileSamples, b.ExporterSendFailedProfileSamples, b.ExporterEnqueueFailedProfileSamples},
	} {
		t.signals[signal] = signalTelemetry{
			sent: stock[0], sendFailed: stock[1], enqueueFailed: stock[2],
			endpoint:  metric.WithAttributes(append(endpointAttributes(&cfg.Destination, signal), t.exporter)...),
			waited:    t.attributes(signal),
			delivered: t.attributes(signal, attribute.String("outcome", "success")),
			failed:    t.attributes(signal, attribute.String("outcome", "failure")),
		}
	}
	if len(cfg.Queue.MetadataKeys) > 0 {
		t.tenants = newTenantLedger()
	}
	return t, nil
}

func (t *telemetry) attributes(signal otlpwire.Signal, more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append(more, t.exporter, attribute.String("data_type", signal.String()))...))
}

func (t *telemetry) recordAttempt(a engine.Attempt) {
	ctx, s := context.Background(), &t.signals[a.Signal]
	if a.Reply != delivery {
		s.failures[a.Reply].Add(1)
		t.ExporterCarrierSendTime.Record(ctx, a.SendTime.Seconds(), s.failed)
		return
	}
	t.ExporterCarrierSendTime.Record(ctx, a.SendTime.Seconds(), s.delivered)
	t.ExporterCarrierQueueWait.Record(ctx, a.QueueWait.Seconds(), s.waited)
}

// watch registers one callback for all instruments, where the generated code has one for each:
// the accounting adds up only within a snapshot.
func (t *telemetry) watch(snapshot func() engine.Stats) (err error) {
	instruments := []metric.Observable{
		t.ExporterQueueSize, t.ExporterQueueCapacity,
		t.ExporterCarrierAcceptedItems, t.ExporterCarrierRecoveredItems, t.ExporterCarrierDeliveredItems,
		t.ExporterCarrierDeadLetteredItems, t.ExporterCarrierDroppedItems, t.ExporterCarrierEvictedDeadLetterItems,
		t.ExporterCarrierQueuedItems, t.ExporterCarrierQueuedBytes, t.ExporterCarrierOldestItemAge,
		t.ExporterCarrierSpilledItems, t.ExporterCarrierReplayedItems, t.ExporterCarrierRetries, t.ExporterCarrierBlockedTime,
		t.ExporterCarrierDiskUsageBytes, t.ExporterCarrierDiskLimitBytes, t.ExporterCarrierDiskFailing,
		t.ExporterCarrierDeadLetterItems, t.ExporterCarrierFailedRequests,
		t.ExporterCarrierTenantAcceptedItems, t.ExporterCarrierTenantDeliveredItems, t.ExporterCarrierTenantFailedItems,
		t.ExporterCarrierTenantRetries, t.ExporterCarrierTenantQueuedItems, t.ExporterCarrierTenantQueuedBytes,
		t.ExporterCarrierTenantOldestItemAge,
	}
	for i := range t.signals {
		s := &t.signals[i]
		instruments = append(instruments, s.sent, s.sendFailed, s.enqueueFailed)
	}
	t.registration, err = t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.observe(o, snapshot())
		return nil
	}, instruments...)
	return err
}

func (t *telemetry) close() error {
	if t.registration == nil {
		return nil
	}
	return t.registration.Unregister()
}

func (t *telemetry) observe(o metric.Observer, stats engine.Stats) {
	component := metric.WithAttributes(t.exporter)
	o.ObserveInt64(t.ExporterCarrierDiskUsageBytes, stats.DiskUsed, component)
	o.ObserveInt64(t.ExporterCarrierDiskLimitBytes, stats.DiskLimit, component)
	o.ObserveInt64(t.ExporterCarrierEvictedDeadLetterItems, stats.DeadLettersEvicted, component)
	o.ObserveInt64(t.ExporterCarrierDeadLetterItems, stats.DeadLetters, component)
	var failing int64
	if stats.DiskFailing {
		failing = 1
	}
	o.ObserveInt64(t.ExporterCarrierDiskFailing, failing, component)
	for signal, s := range stats.Signals {
		stock := &t.signals[signal]
		o.ObserveInt64(stock.sent, s.Delivered, stock.endpoint)
		o.ObserveInt64(stock.sendFailed, s.GivenUp(), stock.endpoint)
		o.ObserveInt64(stock.enqueueFailed, s.NotAccepted, component)
		t.observeSignal(o, signal, s)
		if t.tenants != nil {
			t.observeTenants(o, signal, s)
		}
	}
}

func (t *telemetry) observeSignal(o metric.Observer, signal otlpwire.Signal, s engine.SignalStats) {
	attrs := t.attributes(signal)
	o.ObserveInt64(t.ExporterQueueSize, s.Ring.Bytes+s.Log.Bytes, attrs)
	o.ObserveInt64(t.ExporterQueueCapacity, s.Capacity, attrs)
	o.ObserveInt64(t.ExporterCarrierAcceptedItems, s.Accepted, attrs)
	o.ObserveInt64(t.ExporterCarrierRecoveredItems, s.Recovered, attrs)
	o.ObserveInt64(t.ExporterCarrierDeliveredItems, s.Delivered, attrs)
	o.ObserveInt64(t.ExporterCarrierDeadLetteredItems, s.DeadLettered, attrs)
	o.ObserveInt64(t.ExporterCarrierSpilledItems, s.Spilled, attrs)
	o.ObserveInt64(t.ExporterCarrierReplayedItems, s.Replayed, attrs)
	o.ObserveInt64(t.ExporterCarrierRetries, s.Retries, attrs)
	o.ObserveFloat64(t.ExporterCarrierBlockedTime, s.Blocked.Seconds(), attrs)
	o.ObserveFloat64(t.ExporterCarrierOldestItemAge, age(s.Oldest), attrs)
	for name, tier := range map[string]engine.Tier{"ring": s.Ring, "log": s.Log} {
		attrs := t.attributes(signal, attribute.String("tier", name))
		o.ObserveInt64(t.ExporterCarrierQueuedItems, tier.Items, attrs)
		o.ObserveInt64(t.ExporterCarrierQueuedBytes, tier.Bytes, attrs)
	}
	for kind := delivery + 1; kind < reply.Kinds; kind++ {
		o.ObserveInt64(t.ExporterCarrierFailedRequests, t.signals[signal].failures[kind].Load(), t.attributes(signal, attribute.String("reply", kind.String())))
	}
	for _, reason := range lane.DropReasons {
		o.ObserveInt64(t.ExporterCarrierDroppedItems, s.Dropped[reason], t.attributes(signal, attribute.String("reason", reason.String())))
	}
}

func (t *telemetry) observeTenants(o metric.Observer, signal otlpwire.Signal, s engine.SignalStats) {
	for _, series := range t.tenants.update(signal, s) {
		attrs := t.attributes(signal, attribute.String("tenant", series.label))
		o.ObserveInt64(t.ExporterCarrierTenantAcceptedItems, series.counts[accepted], attrs)
		o.ObserveInt64(t.ExporterCarrierTenantDeliveredItems, series.counts[delivered], attrs)
		o.ObserveInt64(t.ExporterCarrierTenantFailedItems, series.counts[failed], attrs)
		o.ObserveInt64(t.ExporterCarrierTenantRetries, series.counts[retries], attrs)
		o.ObserveInt64(t.ExporterCarrierTenantQueuedItems, series.queued.Items, attrs)
		o.ObserveInt64(t.ExporterCarrierTenantQueuedBytes, series.queued.Bytes, attrs)
		o.ObserveFloat64(t.ExporterCarrierTenantOldestItemAge, age(series.oldest), attrs)
	}
}

// age is in seconds, and 0 for an empty queue or after the clock was set back.
func age(oldest time.Time) float64 {
	if oldest.IsZero() {
		return 0
	}
	return max(time.Since(oldest), 0).Seconds()
}

// withoutSignal takes off the signal that the Collector attaches to an instance's logs and metrics:
// a carrier speaks for all of its signals. The Collector's own helper for this is internal to it.
func withoutSignal(set exporter.Settings) exporter.Settings {
	set.Logger = set.Logger.WithOptions(zap.WrapCore(dropSignal[zapcore.Core]))
	set.MeterProvider = dropSignal(set.MeterProvider)
	set.TracerProvider = dropSignal(set.TracerProvider)
	return set
}

func dropSignal[T any](provider T) T {
	if p, ok := any(provider).(interface{ DropInjectedAttributes(...string) T }); ok {
		return p.DropInjectedAttributes("otelcol.signal")
	}
	return provider
}
