package destination

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// protocols holds where OTLP sends each signal.
var protocols = [...]struct{ grpcMethod, httpPath string }{
	otlpwire.Traces:   {"/opentelemetry.proto.collector.trace.v1.TraceService/Export", "/v1/traces"},
	otlpwire.Metrics:  {"/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", "/v1/metrics"},
	otlpwire.Logs:     {"/opentelemetry.proto.collector.logs.v1.LogsService/Export", "/v1/logs"},
	otlpwire.Profiles: {"/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export", "/v1development/profiles"},
}

const (
	// failuresToRedial is how many requests in a row must fail before their client is replaced.
	failuresToRedial = 3
	// redialInterval keeps a backend that fails on every connection from getting a storm of new ones.
	redialInterval = 10 * time.Second
)

var errNotRunning = errors.New("the destination is not running")

// otlpClient is a gRPC or HTTP client, with the connections that it has opened.
type otlpClient interface {
	send(ctx context.Context, req Request) reply.Outcome
	// backingOff reports whether send would fail without trying the backend.
	backingOff() bool
	close()
}

// otlpDestination speaks OTLP through one client at a time, and replaces a client that keeps failing:
// its connection may have gone silent or lead to a server that is leaving, and the backend's address
// or CA may have changed.
type otlpDestination struct {
	codecs
	logger *zap.Logger
	// dial reads the TLS files and returns a client that will resolve the name anew. It does not wait for the backend.
	dial func(context.Context, component.Host) (otlpClient, error)

	mu         sync.Mutex
	host       component.Host
	current    *sharedClient // nil unless running
	redialedAt time.Time
}

// sharedClient closes when its last user has left, so that replacing it spares the requests in flight.
// The destination's mutex guards the fields.
type sharedClient struct {
	otlpClient
	users    int // the requests, and the destination while this is its client
	failures int // in a row
	timedOut bool
}

func (d *otlpDestination) Start(ctx context.Context, host component.Host) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.host = host
	return d.redial(ctx)
}

func (d *otlpDestination) Shutdown(context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replace(nil)
	return nil
}

func (d *otlpDestination) Send(ctx context.Context, req Request) reply.Outcome {
	client := d.acquire(ctx)
	if client == nil {
		return reply.Outcome{Verdict: reply.Unreachable, Reason: "not sent: " + errNotRunning.Error()}
	}
	outcome := client.send(ctx, req)
	d.release(client, outcome.Verdict)
	if req.Signal == otlpwire.Profiles && outcome.Rejected > 0 {
		outcome.Rejected = rejectedSamples(d.wire.Codec, req.Body, outcome.Rejected)
	}
	return outcome
}

func (d *otlpDestination) acquire(ctx context.Context) *sharedClient {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current == nil {
		return nil
	}
	suspect := d.current.timedOut || d.current.failures >= failuresToRedial
	if d.current.backingOff() || suspect && time.Since(d.redialedAt) >= redialInterval {
		d.redialedAt = time.Now()
		if err := d.redial(ctx); err != nil {
			d.logger.Warn("Cannot set up a new connection to the backend. The old one stays in use.", zap.Error(err))
		}
	}
	d.current.users++
	return d.current
}

func (d *otlpDestination) release(client *sharedClient, verdict reply.Verdict) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch verdict {
	case reply.Delivered, reply.Invalid, reply.TooLarge:
		client.failures = 0 // The backend has read the data, so the connection is sound.
	case reply.TimedOut:
		// No later success clears this: gRPC may be taking turns between a silent address and a sound one.
		client.timedOut = true
	default:
		client.failures++
	}
	client.leave()
}

func (d *otlpDestination) redial(ctx context.Context) error {
	client, err := d.dial(context.WithoutCancel(ctx), d.host)
	if err == nil {
		d.replace(&sharedClient{otlpClient: client, users: 1})
	}
	return err
}

func (d *otlpDestination) replace(next *sharedClient) {
	if d.current != nil {
		d.current.leave()
	}
	d.current = next
}

func (c *sharedClient) leave() {
	if c.users--; c.users == 0 {
		go c.close() // Closing waits for seconds if the peer has stopped reading.
	}
}
