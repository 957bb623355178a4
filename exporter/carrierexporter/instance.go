package carrierexporter

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/intake"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// errNotRunning is not a permanent error, so a receiver asks its client to try again.
var errNotRunning = errors.New("the carrier exporter is not running")

// instance is the exporter that the Collector sees for one signal.
type instance struct {
	carrier *carrier
	signal  otlpwire.Signal
	// engine is set from this instance's Start to its Shutdown.
	engine atomic.Pointer[engine.Engine]
}

func (in *instance) Start(ctx context.Context, host component.Host) error {
	intake.Offer(host, in.carrier.set.ID, in.signal, in.put)
	return in.carrier.start(ctx, in, host)
}

func (in *instance) Shutdown(ctx context.Context) error { return in.carrier.shutdown(ctx, in) }

func (*instance) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

// ExporterHelperBatchingEnabled makes the Collector warn about a batch processor in the same
// pipeline, which would acknowledge from memory and drop what Carrier refuses.
func (*instance) ExporterHelperBatchingEnabled() bool { return true }

func (in *instance) ConsumeTraces(ctx context.Context, td ptrace.Traces) error {
	return in.put(ctx, otlpwire.EncodeTraces(td))
}

func (in *instance) ConsumeMetrics(ctx context.Context, md pmetric.Metrics) error {
	return in.put(ctx, otlpwire.EncodeMetrics(md))
}

func (in *instance) ConsumeLogs(ctx context.Context, ld plog.Logs) error {
	return in.put(ctx, otlpwire.EncodeLogs(ld))
}

func (in *instance) ConsumeProfiles(ctx context.Context, pd pprofile.Profiles) error {
	req, err := otlpwire.EncodeProfiles(pd)
	if err != nil {
		return consumererror.NewPermanent(fmt.Errorf("encode the profiles: %w", err))
	}
	return in.put(ctx, req)
}

func (in *instance) put(ctx context.Context, req otlpwire.Request) error {
	e := in.engine.Load()
	if e == nil {
		return errNotRunning
	}
	in.carrier.warnOfMissingMetadata(ctx)
	ctx, release := in.carrier.patience.Extend(ctx)
	defer release()
	return e.Put(ctx, req)
}
