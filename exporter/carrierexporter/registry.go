package carrierexporter

import (
	"path/filepath"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// registry gives the per-signal instances of one component the same carrier. The Collector
// creates every instance before it starts any, so a carrier knows its signals when it opens.
type registry struct {
	mu       sync.Mutex
	carriers map[registryKey]*carrier
}

// registryKey includes the config because a reload keeps the id, and a config that failed to
// build leaves instances behind that are never shut down.
type registryKey struct {
	id  component.ID
	cfg *Config
}

func (r *registry) newInstance(set exporter.Settings, cfg *Config, signal otlpwire.Signal) (*instance, error) {
	if err := cfg.validateSignal(signal); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key := registryKey{set.ID, cfg}
	c := r.carriers[key]
	if c == nil {
		c = &carrier{cfg: cfg, set: withoutSignal(set), registry: r}
		c.patience.AfterSignal = cfg.Queue.BlockTimeout
		r.carriers[key] = c
	}
	in := &instance{carrier: c, signal: signal}
	c.instances = append(c.instances, in)
	return in, nil
}

// forget removes an instance, and its carrier with the last one.
func (r *registry) forget(in *instance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := in.carrier
	c.instances = slices.DeleteFunc(c.instances, func(other *instance) bool { return other == in })
	if key := (registryKey{c.set.ID, c.cfg}); len(c.instances) == 0 && r.carriers[key] == c {
		delete(r.carriers, key)
	}
}

// signals lists the signals that a carrier has instances for.
func (r *registry) signals(c *carrier) []otlpwire.Signal {
	r.mu.Lock()
	defer r.mu.Unlock()
	var signals []otlpwire.Signal
	for _, in := range c.instances {
		signals = append(signals, in.signal)
	}
	slices.Sort(signals)
	return slices.Compact(signals)
}

// folders lists the folders in a directory that belong to a carrier, started or not.
func (r *registry) folders(directory string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var folders []string
	for key := range r.carriers {
		if q := &key.cfg.Queue; q.usesDisk() && samePath(q.Directory, directory) {
			folders = append(folders, queuedir.Folder(directory, key.id))
		}
	}
	return folders
}

func samePath(a, b string) bool {
	absA, errA := filepath.Abs(a)
	absB, errB := filepath.Abs(b)
	return a == b || errA == nil && errB == nil && absA == absB
}
