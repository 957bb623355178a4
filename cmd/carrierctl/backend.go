package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/pdata/pcommon"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/exporter/carrierexporter"
	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// backend is a destination that remembers its last refusal, and can be brought to rest.
type backend struct {
	destination.Destination
	refusal  atomic.Pointer[string]
	resting  bool
	inFlight sync.RWMutex // read-locked by each request; guards resting
}

func startBackend(ctx context.Context, config *carrierexporter.Config, signals []otlpwire.Signal) (*backend, error) {
	d, err := destination.New(config.Destination, destination.Settings{
		Settings: exporter.Settings{
			BuildInfo: component.BuildInfo{Description: "carrierctl", Version: version},
			TelemetrySettings: component.TelemetrySettings{
				Logger: zap.NewNop(), Resource: pcommon.NewResource(),
				TracerProvider: tracenoop.NewTracerProvider(), MeterProvider: metricnoop.NewMeterProvider(),
			},
		},
		Signals: signals,
	})
	if err != nil {
		return nil, err
	}
	if err := d.Start(ctx, bareHost{}); err != nil {
		return nil, errors.Join(err, d.Shutdown(ctx))
	}
	return &backend{Destination: d}, nil
}

type bareHost struct{}

func (bareHost) GetExtensions() map[component.ID]component.Component { return nil }

// Send implements destination.Destination.
func (b *backend) Send(ctx context.Context, req destination.Request) reply.Outcome {
	if out, sent := b.sendUnlessResting(ctx, req); sent {
		return out
	}
	<-ctx.Done()
	return reply.Outcome{Verdict: reply.Unavailable, Reason: "not sent: stopping"}
}

func (b *backend) sendUnlessResting(ctx context.Context, req destination.Request) (out reply.Outcome, sent bool) {
	b.inFlight.RLock()
	defer b.inFlight.RUnlock()
	if b.resting {
		return out, false
	}
	if out = b.Destination.Send(ctx, req); out.Verdict != reply.Delivered || out.Rejected > 0 {
		b.refusal.Store(new(fmt.Sprintf("The backend refused %s: %s", req.Signal, out.Reason)))
	}
	return out, true
}

// rest lets no further request out, and waits for the replies to those in flight.
// A request that is abandoned instead may have arrived, and the next run would repeat it.
func (b *backend) rest() {
	b.inFlight.Lock()
	defer b.inFlight.Unlock()
	b.resting = true
}
