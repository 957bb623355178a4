package carrierexporter

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/collector/receiver"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Carrier departs from the Collector's consume contract in two ways, which this test bridges:
//
//  1. The checker expects one request per call, finished when the call returns. Carrier
//     acknowledges from its queue and batches, so oneByOne waits for the queue to empty.
//  2. The checker expects a permanently refused request to be dropped at once. Carrier tries it
//     again until it is shown to be at fault (TestPermanentErrorIsNotTakenAtItsWord), so the
//     backend reports those refusals as a partial success, which is final.
func TestConsumeContract(t *testing.T) {
	for _, signal := range []pipeline.Signal{pipeline.SignalTraces, pipeline.SignalMetrics, pipeline.SignalLogs} {
		t.Run(signal.String(), func(t *testing.T) {
			b := newBackend(t, down)
			exportertest.CheckConsumeContract(exportertest.CheckConsumeContractParams{
				T:                    t,
				NumberOfTestElements: 10,
				Signal:               signal,
				ExporterFactory:      oneByOneFactory(t),
				ExporterConfig:       b.config(t, t.TempDir()),
				ReceiverFactory:      b.receiverFactory(),
			})
		})
	}
}

func TestPermanentErrorIsNotTakenAtItsWord(t *testing.T) {
	for _, code := range []codes.Code{codes.InvalidArgument, codes.Internal, codes.Unauthenticated} {
		t.Run(code.String(), func(t *testing.T) {
			attempts := 0
			b := newBackend(t, func(context.Context, request) (int64, error) {
				if attempts++; attempts <= 5 {
					return 0, status.Error(code, "no")
				}
				return 0, nil
			})
			in := startAll(t, settings(""), b.config(t, t.TempDir()), otlpwire.Logs)[0]
			b.await(t, otlpwire.Logs, mustSend(t, in, 1))
			assert.Zero(t, in.engine.Load().Stats().Signals[otlpwire.Logs].GivenUp())
		})
	}
}

// oneByOne returns from each call only when the queue is empty again.
type oneByOne struct {
	*instance
	t *testing.T
}

func oneByOneFactory(t *testing.T) exporter.Factory {
	wrap := func(set exporter.Settings, cfg component.Config, signal otlpwire.Signal) oneByOne {
		return oneByOne{create(t, NewFactory(), set, cfg.(*Config), signal), t}
	}
	return exporter.NewFactory(typ, createDefaultConfig,
		exporter.WithTraces(func(_ context.Context, set exporter.Settings, cfg component.Config) (exporter.Traces, error) {
			return wrap(set, cfg, otlpwire.Traces), nil
		}, component.StabilityLevelAlpha),
		exporter.WithMetrics(func(_ context.Context, set exporter.Settings, cfg component.Config) (exporter.Metrics, error) {
			return wrap(set, cfg, otlpwire.Metrics), nil
		}, component.StabilityLevelAlpha),
		exporter.WithLogs(func(_ context.Context, set exporter.Settings, cfg component.Config) (exporter.Logs, error) {
			return wrap(set, cfg, otlpwire.Logs), nil
		}, component.StabilityLevelAlpha),
	)
}

func (o oneByOne) ConsumeTraces(ctx context.Context, td ptrace.Traces) error {
	return o.settle(o.instance.ConsumeTraces(ctx, td))
}

func (o oneByOne) ConsumeMetrics(ctx context.Context, md pmetric.Metrics) error {
	return o.settle(o.instance.ConsumeMetrics(ctx, md))
}

func (o oneByOne) ConsumeLogs(ctx context.Context, ld plog.Logs) error {
	return o.settle(o.instance.ConsumeLogs(ctx, ld))
}

func (o oneByOne) settle(err error) error {
	assert.NoError(o.t, err) // the checker ignores it
	eventually(o.t, "an empty queue", func() bool {
		s := o.engine.Load().Stats().Signals[o.signal]
		return s.Ring.Items+s.Log.Items == 0
	})
	return err
}

// receiverFactory makes receivers that let their consumer decide the backend's replies.
func (b *backend) receiverFactory() receiver.Factory {
	type idle struct {
		component.StartFunc
		component.ShutdownFunc
	}
	connect := func(next any) idle {
		b.setReply(func(ctx context.Context, req request) (int64, error) {
			err := req.handTo(ctx, next)
			if consumererror.IsPermanent(err) {
				return int64(req.items), nil
			}
			return 0, err
		})
		return idle{}
	}
	return receiver.NewFactory(component.MustNewType("backend"), func() component.Config { return nil },
		receiver.WithTraces(func(_ context.Context, _ receiver.Settings, _ component.Config, next consumer.Traces) (receiver.Traces, error) {
			return connect(next), nil
		}, component.StabilityLevelAlpha),
		receiver.WithMetrics(func(_ context.Context, _ receiver.Settings, _ component.Config, next consumer.Metrics) (receiver.Metrics, error) {
			return connect(next), nil
		}, component.StabilityLevelAlpha),
		receiver.WithLogs(func(_ context.Context, _ receiver.Settings, _ component.Config, next consumer.Logs) (receiver.Logs, error) {
			return connect(next), nil
		}, component.StabilityLevelAlpha),
	)
}
