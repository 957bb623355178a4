package destination

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/xexporter"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pipeline"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// launch is one attempt to create and start a wrapped exporter for every signal.
// It runs in the background, because an exporter may wait for its backend.
type launch struct {
	cancel context.CancelFunc
	done   chan struct{}
	// These may be read once done is closed. After an error, nothing is left running.
	exporters map[otlpwire.Signal]signalExporter
	err       error
}

// signalExporter is an exporter of one signal.
type signalExporter struct {
	component.Component
	// prepare decodes a body, and returns the call that exports it.
	prepare func(body []byte) (func(context.Context) error, error)
}

func newLaunch(cfg ExporterConfig, set Settings, factory exporter.Factory, host component.Host) *launch {
	ctx, cancel := context.WithCancel(context.Background())
	l := &launch{cancel: cancel, done: make(chan struct{}), exporters: make(map[otlpwire.Signal]signalExporter)}
	go func() {
		defer close(l.done)
		if l.err = contain(func() error { return l.start(ctx, cfg, set, factory, host) }); l.err != nil {
			_ = l.shutdown(ctx) // The error of the start says more.
		}
	}()
	return l
}

func (l *launch) start(ctx context.Context, cfg ExporterConfig, set Settings, factory exporter.Factory, host component.Host) error {
	// Each launch has a config of its own: exporters change theirs, and share an instance by its address.
	config, err := cfg.resolve(factory)
	if err != nil {
		return err
	}
	// As in the Collector, all are created before any starts.
	for _, signal := range set.Signals {
		created, err := createExporter(ctx, factory, set.Settings, config, signal)
		if errors.Is(err, pipeline.ErrSignalNotSupported) {
			return fmt.Errorf("it does not export %s: take %s out of the %s pipelines", signal, set.ID.Name(), signal)
		} else if err != nil {
			return err
		}
		l.exporters[signal] = created
	}
	for _, created := range l.exporters {
		if err := created.Start(ctx, host); err != nil {
			return err
		}
	}
	return nil
}

// wait returns nil once the exporters are running.
func (l *launch) wait(ctx context.Context) error {
	select {
	case <-l.done:
		return l.err
	case <-ctx.Done():
		return fmt.Errorf("it is still starting: %w", ctx.Err())
	}
}

func (l *launch) ended() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// stop does not wait for an exporter that is still starting: that one is shut down when its start returns.
func (l *launch) stop(ctx context.Context) error {
	if !l.ended() {
		l.cancel()
		go func() {
			<-l.done
			_ = l.stop(ctx)
		}()
	} else if l.err == nil {
		return l.shutdown(ctx)
	}
	return nil
}

func (l *launch) shutdown(ctx context.Context) (err error) {
	defer l.cancel()
	for _, e := range l.exporters {
		err = errors.Join(err, contain(func() error { return e.Shutdown(ctx) }))
	}
	return err
}

// outage matches a net.OpError and a gateway's HTTP status, which many drivers pass on only as text. It leaves
// out a port that cannot be opened and a malformed address, which are faults of the config.
var outage = regexp.MustCompile(`\b(dial|read|write) (tcp|udp|unix)[46]?( |: lookup )|(?i:HTTP|status|code):? 50[234]\b`)

// backendIsDown reports whether a launch failed for want of its backend, rather than for its config.
func backendIsDown(err error) bool {
	return outage.MatchString(clip(err.Error())) || status.Code(err) == codes.Unavailable ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

var errPanic = errors.New("panic")

// contain turns a panic in an exporter's code into an error.
func contain(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errPanic, cause)
		}
	}()
	return call()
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
