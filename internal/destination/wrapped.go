package destination

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/xexporter"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/collector/service/hostcapabilities"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

const (
	// maxAbandoned bounds the memory that an exporter which ignores its context can hold:
	// no call starts while this many have outlived their Send.
	maxAbandoned = 8
	// abandonAfter is how long past the end of its context an exporter has to give its own answer.
	abandonAfter = 100 * time.Millisecond
	// maxConfigDepth is deeper than any exporter nests its config.
	maxConfigDepth = 16
)

// wrappedDestination hands batches to another exporter of the same Collector.
type wrappedDestination struct {
	codecs
	config ExporterConfig
	set    Settings

	mu        sync.Mutex
	exporters map[otlpwire.Signal]signalExporter // nil unless running
	secrets   secrets

	abandoned atomic.Int32
}

// signalExporter is an exporter of one signal.
type signalExporter struct {
	component.Component
	// prepare decodes a body, and returns the call that exports it.
	prepare func(body []byte) (func(context.Context) error, error)
}

func newWrapped(cfg ExporterConfig, set Settings) *wrappedDestination {
	return &wrappedDestination{config: cfg, set: set}
}

func (d *wrappedDestination) Start(ctx context.Context, host component.Host) error {
	if err := d.start(ctx, host); err != nil {
		return errors.Join(fmt.Errorf("exporter::%s: %w", d.config.id, err), d.Shutdown(ctx))
	}
	return nil
}

func (d *wrappedDestination) start(ctx context.Context, host component.Host) error {
	factories, ok := host.(hostcapabilities.ComponentFactory)
	if !ok {
		return errors.New("a wrapped exporter runs only inside a Collector")
	}
	factory, ok := factories.GetFactory(component.KindExporter, d.config.id.Type()).(exporter.Factory)
	if !ok {
		return fmt.Errorf("this Collector has no exporter of type %q: its components command lists those it has", d.config.id.Type())
	}
	config, err := d.config.resolve(factory)
	if err != nil {
		return err
	}
	set := innerSettings(d.set.Settings, factory.Type())

	d.mu.Lock()
	defer d.mu.Unlock()
	d.secrets = opaqueValues(reflect.ValueOf(config), maxConfigDepth)
	d.exporters = make(map[otlpwire.Signal]signalExporter)
	// As in the Collector, all are created before any starts: they may share one instance.
	for _, signal := range d.set.Signals {
		created, err := createExporter(ctx, factory, set, config, signal)
		if errors.Is(err, pipeline.ErrSignalNotSupported) {
			return fmt.Errorf("it does not export %s: take %s out of the %s pipelines", signal, d.set.ID, signal)
		} else if err != nil {
			return err
		}
		d.exporters[signal] = created
	}
	for _, created := range d.exporters {
		if err := created.Start(ctx, innerHost{host, factories, set.Logger}); err != nil {
			return err
		}
	}
	return nil
}

func createExporter(ctx context.Context, factory exporter.Factory, set exporter.Settings, config component.Config, signal otlpwire.Signal) (signalExporter, error) {
	switch signal {
	case otlpwire.Traces:
		e, err := factory.CreateTraces(ctx, set, config)
		return bind(e, new(ptrace.ProtoUnmarshaler).UnmarshalTraces, exporter.Traces.ConsumeTraces), err
	case otlpwire.Metrics:
		e, err := factory.CreateMetrics(ctx, set, config)
		return bind(e, new(pmetric.ProtoUnmarshaler).UnmarshalMetrics, exporter.Metrics.ConsumeMetrics), err
	case otlpwire.Logs:
		e, err := factory.CreateLogs(ctx, set, config)
		return bind(e, new(plog.ProtoUnmarshaler).UnmarshalLogs, exporter.Logs.ConsumeLogs), err
	default:
		experimental, ok := factory.(xexporter.Factory)
		if !ok {
			return signalExporter{}, pipeline.ErrSignalNotSupported
		}
		e, err := experimental.CreateProfiles(ctx, set, config)
		return bind(e, new(pprofile.ProtoUnmarshaler).UnmarshalProfiles, xexporter.Profiles.ConsumeProfiles), err
	}
}

func bind[E component.Component, Data any](e E, decode func([]byte) (Data, error), consume func(E, context.Context, Data) error) signalExporter {
	return signalExporter{e, func(body []byte) (func(context.Context) error, error) {
		data, err := decode(body)
		return func(ctx context.Context) error { return consume(e, ctx, data) }, err
	}}
}

func (d *wrappedDestination) Shutdown(ctx context.Context) error {
	d.mu.Lock()
	exporters := d.exporters
	d.exporters = nil
	d.mu.Unlock()

	var err error
	for _, e := range exporters {
		err = errors.Join(err, e.Shutdown(ctx))
	}
	return err
}

func (d *wrappedDestination) Send(ctx context.Context, req Request) reply.Outcome {
	d.mu.Lock()
	e, running := d.exporters[req.Signal]
	hidden := d.secrets.withHeaders(req.Metadata)
	d.mu.Unlock()
	refusal := func(verdict reply.Verdict, err error) reply.Outcome {
		return reply.Outcome{Verdict: verdict, Reason: hidden.reason(d.config.id.String(), err.Error())}
	}

	if !running {
		return refusal(reply.Unreachable, errNotRunning)
	}
	if d.abandoned.Load() >= maxAbandoned {
		return refusal(reply.Unreachable, errors.New("earlier exports are still hanging"))
	}
	export, err := e.prepare(req.Body)
	if err != nil {
		return refusal(reply.Invalid, fmt.Errorf("cannot decode the batch: %w", err))
	}
	if err = d.call(withClientInfo(ctx, req.Metadata), export); err == nil {
		return reply.Outcome{}
	}
	outcome := refusal(exporterVerdict(err), err)
	outcome.RetryAfter = throttleDelay(err)
	return outcome
}

var errPanic = errors.New("panic")

// call runs export, and returns even if that panics or outlives ctx.
func (d *wrappedDestination) call(ctx context.Context, export func(context.Context) error) error {
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("%w: %v", errPanic, cause)
			}
		}()
		done <- export(ctx)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(abandonAfter):
	}
	d.abandoned.Add(1)
	go func() {
		<-done //nolint:errcheck // Too late: the batch counts as timed out.
		d.abandoned.Add(-1)
	}()
	return ctx.Err()
}

var (
	// exporterhelper keeps its throttling error private; the text is the only way to the delay.
	throttled = regexp.MustCompile(`Throttle \((\S+)\), error: `)
	// Kafka's codes for what HTTP calls 401 and 403, which its exporter marks permanent.
	kafkaAccessError = regexp.MustCompile(`[A-Z]_AUTH(ENTICATION|ORIZATION)_FAILED`)
)

// exporterVerdict judges an exporter's error. Exporters call an error permanent when the same request
// would fail again, whoever is at fault, so the backend's own answer counts for more where it shows.
func exporterVerdict(err error) reply.Verdict {
	st, hasStatus := status.FromError(err)
	verdict := reply.Invalid
	if refusal, ok := errors.AsType[*consumererror.Error](err); ok && !refusal.IsRetryable() {
		return httpVerdict(consumererror.ToHTTPStatus(refusal), err.Error())
	} else if hasStatus {
		verdict = grpcVerdict(st)
	}
	switch {
	case errors.Is(err, errPanic):
		return reply.Failed
	case verdict == reply.TooLarge, !hasStatus && isSizeError(err.Error()):
		return reply.TooLarge
	case errors.Is(err, context.DeadlineExceeded), st.Code() == codes.DeadlineExceeded:
		return reply.TimedOut
	case !consumererror.IsPermanent(err), errors.Is(err, context.Canceled), kafkaAccessError.MatchString(err.Error()):
		return reply.Unavailable
	default:
		return verdict
	}
}

func throttleDelay(err error) time.Duration {
	match := throttled.FindStringSubmatch(clip(err.Error()))
	if match == nil {
		return 0
	}
	delay, _ := time.ParseDuration(match[1])
	return boundedPause(delay)
}
