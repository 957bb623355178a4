package carrierexporter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/vfs"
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

	mu      sync.Mutex // held through a whole start or shutdown
	started int        // instances
	// These are set while started > 0.
	signals     []otlpwire.Signal
	destination destination.Destination
	engine      *engine.Engine
	telemetry   *telemetry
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
	if err := c.cfg.Queue.validateDiskSize(len(c.signals)); err != nil {
		return err
	}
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

	set := c.cfg.engineSettings(c.set.ID, c.signals)
	set.Destination = c.destination
	set.Logger = c.set.Logger
	set.OnHealth = c.health.set
	set.OnAttempt = c.telemetry.recordAttempt
	if c.engine, err = engine.Open(set); err != nil {
		return err
	}
	c.warnOfOrphans()
	return c.telemetry.watch(c.engine.Stats)
}

// close stops whatever open got as far as starting. The engine goes first: it drains into the destination.
func (c *carrier) close(ctx context.Context) error {
	var errs []error
	if c.engine != nil {
		errs = append(errs, c.engine.Close(ctx))
	}
	if c.destination != nil {
		errs = append(errs, c.destination.Shutdown(ctx))
	}
	if c.telemetry != nil {
		errs = append(errs, c.telemetry.close())
	}
	c.engine, c.destination, c.telemetry = nil, nil, nil
	c.health.set(nil)
	return errors.Join(errs...)
}

func (c *carrier) warnOfOrphans() {
	q := &c.cfg.Queue
	if !q.usesDisk() {
		return
	}
	for _, folder := range queuedir.Orphans(vfs.OS{}, q.Directory, c.registry.folders(q.Directory)) {
		c.set.Logger.Warn("A queue folder holds data that no exporter owns, as after a rename. "+
			"Bring its exporter back under the old id, or send the data with the command given here.",
			zap.String("folder", folder),
			zap.String("command", "carrierctl drain "+shellWord(folder)+" --config FILE"))
	}
}

// shellWord quotes a path if a shell would split or expand it.
func shellWord(path string) string {
	if !strings.ContainsAny(path, " \t\n\"'`$&|;<>()[]{}*?!#~") {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
