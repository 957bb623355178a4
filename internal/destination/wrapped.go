package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/service/hostcapabilities"
	"go.uber.org/zap"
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
	// startPatience is how long Start waits for an exporter, which shows a wrong config at once.
	startPatience = 5 * time.Second
	// maxConfigDepth is deeper than any exporter nests its config.
	maxConfigDepth = 16
)

// wrappedDestination hands batches to another exporter of the same Collector.
type wrappedDestination struct {
	codecs
	config ExporterConfig
	set    Settings

	mu       sync.Mutex
	launch   *launch // nil unless running
	relaunch func() *launch
	secrets  secrets
	skipped  *skippedLines

	calls     [len(otlpwire.Signals)]sync.RWMutex // read-locked by each call, and locked by one that must go alone
	abandoned atomic.Int32
}

func newWrapped(cfg ExporterConfig, set Settings) (Destination, error) {
	for _, signal := range cfg.known().earlySignals {
		if slices.Contains(set.Signals, signal) {
			return nil, fmt.Errorf("exporter::%s: it acknowledges %s from memory, before the backend has them: "+
				"send them over OTLP with grpc or http, or take %s out of the %s pipelines", cfg.id, signal, set.ID, signal)
		}
	}
	return &wrappedDestination{config: cfg, set: set, skipped: &skippedLines{logger: set.Logger}}, nil
}

// Start fails for a wrong config, but not for a backend that is down: Send then launches the exporter again.
func (d *wrappedDestination) Start(ctx context.Context, host component.Host) error {
	first, err := d.launchFirst(host)
	if err != nil {
		return fmt.Errorf("exporter::%s: %w", d.config.id, err)
	}
	patience, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	if err := first.wait(patience); err != nil && backendIsDown(err) {
		d.set.Logger.Warn("The wrapped exporter cannot start without its backend. Carrier queues the data, and keeps trying.",
			zap.String("reason", d.secrets.reason(d.config.id.String(), err.Error())))
	} else if err != nil {
		return errors.Join(fmt.Errorf("exporter::%s: %w", d.config.id, err), d.Shutdown(ctx))
	}
	if known := d.config.known(); !known.synchronous {
		d.set.Logger.Warn("The wrapped exporter is not known to wait for its backend. Data that it acknowledges early "+
			"counts as delivered, and is lost if it does not arrive. "+cmp.Or(known.caveat, "Switch off any buffer that it has."),
			zap.Stringer("exporter", d.config.id))
	}
	return nil
}

// launchFirst checks the config, and begins the first launch.
func (d *wrappedDestination) launchFirst(host component.Host) (*launch, error) {
	factories, ok := host.(hostcapabilities.ComponentFactory)
	if !ok {
		return nil, errors.New("a wrapped exporter runs only inside a Collector")
	}
	factory, ok := factories.GetFactory(component.KindExporter, d.config.id.Type()).(exporter.Factory)
	if !ok {
		return nil, fmt.Errorf("this Collector has no exporter of type %q: its components command lists those it has", d.config.id.Type())
	}
	config, err := d.config.resolve(factory)
	if err != nil {
		return nil, err
	}
	set := d.set
	set.Settings = innerSettings(set.Settings, factory.Type(), d.skipped)
	inner := newInnerHost(host, factories, d.set.Logger)

	d.mu.Lock()
	defer d.mu.Unlock()
	d.secrets = opaqueValues(reflect.ValueOf(config), maxConfigDepth)
	d.relaunch = func() *launch { return newLaunch(d.config, set, factory, inner) }
	d.launch = d.relaunch()
	return d.launch, nil
}

func (d *wrappedDestination) Shutdown(ctx context.Context) error {
	d.mu.Lock()
	last := d.launch
	d.launch = nil
	d.mu.Unlock()
	if last == nil {
		return nil
	}
	defer d.skipped.report()
	return last.stop(ctx)
}

// current returns the launch to send through, after replacing one that has failed. So a lane's backoff paces the launches too.
func (d *wrappedDestination) current() (*launch, secrets) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.launch != nil && d.launch.ended() && d.launch.err != nil {
		d.launch = d.relaunch()
	}
	return d.launch, d.secrets
}

func (d *wrappedDestination) Send(ctx context.Context, req Request) reply.Outcome {
	launched, hidden := d.current()
	refusal := func(verdict reply.Verdict, err error) reply.Outcome {
		return reply.Outcome{Verdict: verdict, Reason: hidden.withHeaders(req.Metadata).reason(d.config.id.String(), err.Error())}
	}

	if launched == nil {
		return refusal(reply.Unreachable, errNotRunning)
	}
	if err := launched.wait(ctx); err != nil {
		return refusal(reply.Unreachable, err)
	}
	if d.abandoned.Load() >= maxAbandoned {
		return refusal(reply.Unreachable, errors.New("earlier exports are still hanging"))
	}
	ctx, known := withClientInfo(ctx, req.Metadata), d.config.known()
	export := func(turn sync.Locker) error {
		call, err := launched.exporters[req.Signal].prepare(req.Body)
		if err != nil {
			return fmt.Errorf("%w: %w", errUndecodable, err)
		}
		turn.Lock()
		defer turn.Unlock()
		return d.call(ctx, call)
	}
	err := export(d.calls[req.Signal].RLocker())
	if err != nil && known.sharedFault != nil && known.sharedFault(err) {
		err = export(&d.calls[req.Signal])
	}
	if err == nil {
		return reply.Outcome{}
	}
	outcome := refusal(exporterVerdict(err, known.backendFault), err)
	outcome.RetryAfter, outcome.Status = throttleDelay(err), httpStatus(status.Convert(err))
	return outcome
}

var errUndecodable = errors.New("cannot decode the batch")

// call runs export, and returns even if that panics or outlives ctx.
func (d *wrappedDestination) call(ctx context.Context, export func(context.Context) error) error {
	done := make(chan error, 1)
	go func() { done <- contain(func() error { return export(ctx) }) }()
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

// exporterVerdict judges an exporter's error. Exporters call an error permanent when the same request would
// fail again, whoever is at fault. So only a status in the error can blame the data; without one it is Failed.
func exporterVerdict(err error, backendFault *regexp.Regexp) reply.Verdict {
	if refusal, ok := errors.AsType[*consumererror.Error](err); ok && !refusal.IsRetryable() {
		return httpVerdict(consumererror.ToHTTPStatus(refusal), err.Error())
	}
	st := status.Convert(err)
	switch verdict := grpcVerdict(st); {
	case errors.Is(err, errUndecodable):
		return reply.Invalid
	case errors.Is(err, errPanic):
		return reply.Failed
	case verdict == reply.TooLarge:
		return verdict
	case errors.Is(err, context.DeadlineExceeded), st.Code() == codes.DeadlineExceeded:
		return reply.TimedOut
	case !consumererror.IsPermanent(err), errors.Is(err, context.Canceled),
		backendFault != nil && backendFault.MatchString(clip(err.Error())):
		return reply.Unavailable
	default:
		return verdict
	}
}

// exporterhelper keeps its throttling error private; the text is the only way to the delay.
var throttled = regexp.MustCompile(`Throttle \((\S+)\), error: `)

func throttleDelay(err error) time.Duration {
	match := throttled.FindStringSubmatch(clip(err.Error()))
	if match == nil {
		return 0
	}
	delay, _ := time.ParseDuration(match[1])
	return boundedPause(delay)
}
