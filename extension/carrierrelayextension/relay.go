package carrierrelayextension

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/extensioncapabilities"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/otelcarrier/carrier/internal/intake"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// stopGrace is how long requests in progress may take once the Collector stops. A client that has
// stalled must not use up the time that the exporter needs after that.
const stopGrace = 5 * time.Second

// relay is the extension. The Collector calls, one at a time: Start, NotifyConfigSnapshot, Attach
// by way of the exporters, Ready, NotReady, and Shutdown once the exporters have stopped.
type relay struct {
	cfg    *Config
	set    extension.Settings
	memory *memory

	host    component.Host
	checked bool // the pipelines
	puts    [len(otlpwire.Signals)]intake.Put
	servers []server
	serving sync.WaitGroup
}

// server is a gRPC or an HTTP server.
type server interface {
	Serve(net.Listener) error
	// stop sees the requests in progress through until ctx ends, and then closes their connections.
	stop(ctx context.Context)
}

var (
	_ extensioncapabilities.ConfigSnapshotWatcher = (*relay)(nil)
	_ extensioncapabilities.PipelineWatcher       = (*relay)(nil)
	_ intake.Relay                                = (*relay)(nil)
)

func (r *relay) Start(_ context.Context, host component.Host) error {
	r.host = host
	return nil
}

func (r *relay) NotifyConfigSnapshot(_ context.Context, snapshot extensioncapabilities.ConfigSnapshot) error {
	if err := checkPipelines(snapshot.Effective(), r.cfg.Exporter); err != nil {
		return fmt.Errorf("%s: %w", r.set.ID, err)
	}
	r.checked = true
	return nil
}

func (r *relay) Attach(exporter component.ID, signal otlpwire.Signal, put intake.Put) {
	if exporter == r.cfg.Exporter {
		r.puts[signal] = put
	}
}

// Ready starts to listen. If it fails, the Collector shuts down.
func (r *relay) Ready() error {
	if !r.checked {
		return errors.New("this Collector does not show extensions its config, so the relay cannot tell whether it would skip a processor")
	}
	if !slices.ContainsFunc(r.puts[:], func(put intake.Put) bool { return put != nil }) {
		return fmt.Errorf("no pipeline ends in %s: for each signal that the relay is to take, add one with "+
			"receivers: [nop] and exporters: [%[1]s]", r.cfg.Exporter)
	}
	if cfg := r.cfg.Protocols.GRPC.Get(); cfg != nil {
		if err := r.serveGRPC(context.Background(), cfg); err != nil {
			return fmt.Errorf("protocols::grpc: %w", err)
		}
	}
	if cfg := r.cfg.Protocols.HTTP.Get(); cfg != nil {
		if err := r.serveHTTP(context.Background(), cfg); err != nil {
			return fmt.Errorf("protocols::http: %w", err)
		}
	}
	return nil
}

func (r *relay) serve(protocol string, s server, listener net.Listener) {
	r.set.Logger.Info("Starting "+protocol+" server", zap.Stringer("endpoint", listener.Addr()))
	r.servers = append(r.servers, s)
	r.serving.Go(func() {
		if err := s.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) && !errors.Is(err, http.ErrServerClosed) {
			componentstatus.ReportStatus(r.host, componentstatus.NewFatalErrorEvent(err))
		}
	})
}

// NotReady stops listening, while the exporter still takes the requests in progress.
func (r *relay) NotReady() error { return r.Shutdown(context.Background()) }

func (r *relay) Shutdown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	for _, s := range r.servers {
		r.serving.Go(func() { s.stop(ctx) })
	}
	r.serving.Wait()
	r.servers = nil
	return nil
}
