package carrierexporter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/caller"
	"github.com/otelcarrier/carrier/internal/control"
	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// carrier is what the instances of one component share. It opens with the first Start and closes
// with the last Shutdown, because the Collector may stop one signal's instance while another
// signal's processors and connectors are still flushing.
type carrier struct {
	cfg       *Config
	set       exporter.Settings
	registry  *registry
	instances []*instance // guarded by registry.mu
	health    health
	patience  caller.Patience

	missingMetadata sync.Once

	mu      sync.Mutex // held through a whole start or shutdown
	started int        // instances
	// These are set while started > 0.
	signals     []otlpwire.Signal
	destination destination.Destination
	engine      *engine.Engine
	telemetry   *telemetry
	reload      *reloadWatch    // nil under durability: memory, where a reload loses what it does not send
	control     *control.Server // or nil
}

func (c *carrier) start(ctx context.Context, in *instance, host component.Host) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if in.engine.Load() != nil {
		return nil
	}
	if c.started == 0 {
		c.signals = c.registry.signals(c)
	}
	if !slices.Contains(c.signals, in.signal) {
		return fmt.Errorf("cannot start %s for %s: it has been shut down, or was started without that signal", c.set.ID, in.signal)
	}
	if c.started == 0 {
		if err := c.open(ctx, host); err != nil {
			return err
		}
	}
	c.started++
	c.health.subscribe(in, host)
	in.engine.Store(c.engine)
	return nil
}

func (c *carrier) shutdown(ctx context.Context, in *instance) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.registry.forget(in)
	if in.engine.Swap(nil) == nil {
		return nil
	}
	c.health.unsubscribe(in)
	if c.started--; c.started > 0 {
		return nil
	}
	return c.close(ctx)
}

// open leaves nothing running if it fails.
func (c *carrier) open(ctx context.Context, host component.Host) (err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, c.close(ctx))
		}
	}()

	if c.telemetry, err = newTelemetry(c.set, c.cfg); err != nil {
		return err
	}
	c.destination, err = destination.New(c.cfg.Destination, destination.Settings{Settings: c.set, Signals: c.signals})
	if err != nil {
		return err
	}
	if err := c.destination.Start(ctx, host); err != nil {
		return err
	}

	fitted := *c.cfg
	if fitted.Queue.fitRings(len(c.signals)) {
		c.set.Logger.Warn("queue.max_disk_size cannot hold a mirror of queue.ring_size for each signal, so the rings are smaller.",
			zap.Int("signals", len(c.signals)), zap.Stringer("ring_size", fitted.Queue.RingSize))
	}
	set := fitted.EngineSettings(c.set.ID, c.signals)
	set.Destination = c.destination
	set.Logger = c.set.Logger
	set.OnHealth = c.health.set
	set.OnAttempt = c.telemetry.recordAttempt
	if c.engine, err = engine.Open(set); err != nil {
		return fmt.Errorf("cannot use queue.directory %q: %w", c.cfg.Queue.Directory, err)
	}
	if c.cfg.Queue.usesDisk() {
		c.reload = watchForReload()
		if c.control, err = control.Serve(set.Directory, c.engine); err != nil {
			c.set.Logger.Warn("There is no control socket, so carrierctl drain and purge need this collector stopped.", zap.Error(err))
		}
	}
	c.warnOfTransientVolume()
	c.warnOfOrphans()
	return c.telemetry.watch(c.engine.Stats)
}

// close stops whatever open got as far as starting. The engine goes first: it drains into the destination.
func (c *carrier) close(ctx context.Context) error {
	var errs []error
	if c.control != nil {
		c.control.Stop()
	}
	if c.reload != nil {
		c.reload.stop()
		if c.reload.reloading() {
			c.engine.Hurry(reloadDrain)
		}
	}
	if c.engine != nil {
		errs = append(errs, c.engine.Close(ctx))
	}
	if c.control != nil {
		c.control.Close()
	}
	if c.destination != nil {
		errs = append(errs, c.destination.Shutdown(ctx))
	}
	if c.telemetry != nil {
		errs = append(errs, c.telemetry.close())
	}
	c.engine, c.destination, c.telemetry, c.control, c.reload = nil, nil, nil, nil, nil
	c.health.set(nil)
	c.patience.Close()
	return errors.Join(errs...)
}
