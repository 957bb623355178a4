package carrierexporter

import (
	"strings"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configretry"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// Config is what users write. docs/configuration.md describes every key.
type Config struct {
	// Destination holds the keys grpc, http and exporter, of which exactly one is set.
	Destination destination.Config `mapstructure:",squash"`
	// Timeout bounds one attempt.
	Timeout time.Duration `mapstructure:"timeout"`
	// Retry paces the attempts. It can neither be turned off nor give up.
	Retry configretry.BackOffConfig `mapstructure:"retry_on_failure"`
	Batch BatchConfig               `mapstructure:"batch"`
	Queue QueueConfig               `mapstructure:"queue"`

	_ struct{} // prevents unkeyed literals
}

// BatchConfig says when records are sealed into a batch.
type BatchConfig struct {
	// MaxSize bounds a batch before compression.
	MaxSize Size `mapstructure:"max_size"`
	// MaxItems bounds the items of a request to the backend; 0 sets no limit.
	MaxItems int `mapstructure:"max_items"`
	// FlushTimeout is how long a partial batch waits for more records.
	FlushTimeout time.Duration `mapstructure:"flush_timeout"`

	_ struct{} // prevents unkeyed literals
}

// QueueConfig describes the ring and the log.
type QueueConfig struct {
	// Directory holds a folder for each component id.
	Directory  string     `mapstructure:"directory"`
	Durability Durability `mapstructure:"durability"`
	Policy     Policy     `mapstructure:"policy"`
	// BlockTimeout bounds a caller's wait under the blocking policy.
	BlockTimeout time.Duration `mapstructure:"block_timeout"`
	// RingSize is per signal, all shards together.
	RingSize Size `mapstructure:"ring_size"`
	// Shards is per signal; 0 follows GOMAXPROCS.
	Shards int `mapstructure:"shards"`
	// MaxDiskSize bounds all that the component stores.
	MaxDiskSize Size `mapstructure:"max_disk_size"`
	// MaxTenantSize bounds the disk queue of each tenant; 0 sets no limit.
	MaxTenantSize Size `mapstructure:"max_tenant_size"`
	// MaxAge is how long an item is kept; 0 keeps it until it is delivered.
	MaxAge time.Duration `mapstructure:"max_age"`
	// Senders is the most requests in flight per signal.
	Senders int `mapstructure:"senders"`
	// Order, when unset, is per_source for metrics and oldest_first for the other signals.
	Order Order `mapstructure:"order,omitempty"`
	// ReplayRateLimit bounds the wire bytes a second sent from the log; 0 sets no limit.
	ReplayRateLimit Size `mapstructure:"replay_rate_limit"`
	// MetadataKeys names the client metadata that is stored with the data and sent on as headers.
	MetadataKeys []string `mapstructure:"metadata_keys"`
	// DrainTimeout is how long shutdown keeps sending.
	DrainTimeout time.Duration `mapstructure:"drain_timeout"`

	_ struct{} // prevents unkeyed literals
}

// Durability says what an acknowledgement means: memory, crash or power.
type Durability string

// Policy says what happens when the queue is full: blocking, overwrite or reject.
type Policy string

// Order says which data is sent first: oldest_first, fresh_first, per_source or strict.
type Order string

var (
	durabilities = map[Durability]engine.Durability{"memory": engine.Memory, "crash": engine.Crash, "power": engine.Power}
	policies     = map[Policy]engine.Policy{"blocking": engine.Blocking, "overwrite": engine.Overwrite, "reject": engine.Reject}
	orders       = map[Order]engine.Order{"oldest_first": engine.OldestFirst, "fresh_first": engine.FreshFirst, "per_source": engine.PerSource, "strict": engine.Strict}
)

// UnmarshalText ignores letter case.
func (d *Durability) UnmarshalText(text []byte) error { return fold(d, text) }

// UnmarshalText ignores letter case.
func (p *Policy) UnmarshalText(text []byte) error { return fold(p, text) }

// UnmarshalText ignores letter case.
func (o *Order) UnmarshalText(text []byte) error { return fold(o, text) }

func fold[T ~string](value *T, text []byte) error {
	*value = T(strings.ToLower(strings.TrimSpace(string(text))))
	return nil
}

func createDefaultConfig() component.Config {
	retry := configretry.NewDefaultBackOffConfig()
	retry.InitialInterval = time.Second
	retry.MaxInterval = 30 * time.Second
	retry.MaxElapsedTime = 0
	return &Config{
		Destination: destination.NewDefaultConfig(),
		Timeout:     30 * time.Second,
		Retry:       retry,
		Batch:       BatchConfig{MaxSize: miB, FlushTimeout: 200 * time.Millisecond},
		Queue: QueueConfig{
			Directory:    "/var/lib/otelcol/carrier",
			Durability:   "crash",
			Policy:       "blocking",
			BlockTimeout: 3 * time.Second, // stock clients give up after 5 s
			RingSize:     16 * miB,
			MaxDiskSize:  4 * giB,
			Senders:      10, // as many as the stock exporter has consumers
			DrainTimeout: 5 * time.Second,
		},
	}
}

func (q *QueueConfig) usesDisk() bool { return durabilities[q.Durability] != engine.Memory }

func (q *QueueConfig) orderOf(signal otlpwire.Signal) engine.Order {
	switch {
	case q.Order != "":
		return orders[q.Order]
	case signal == otlpwire.Metrics:
		return engine.PerSource // Prometheus refuses, or silently drops, reordered samples
	default:
		return engine.OldestFirst
	}
}

// EngineSettings translates a valid config, for the exporter and for carrierctl. The caller adds
// the destination, logger and hooks. Its result is internal to Carrier, and may change in any release.
func (c *Config) EngineSettings(id component.ID, signals []otlpwire.Signal) engine.Settings {
	q := &c.Queue
	set := engine.Settings{
		Signals:       make(map[otlpwire.Signal]engine.Order, len(signals)),
		Timeout:       c.Timeout,
		Retry:         c.Retry,
		BatchSize:     int(c.Batch.MaxSize),
		BatchItems:    c.Batch.MaxItems,
		FlushTimeout:  c.Batch.FlushTimeout,
		FS:            vfs.OS{},
		Directory:     queuedir.Folder(q.Directory, id),
		Durability:    durabilities[q.Durability],
		Policy:        policies[q.Policy],
		BlockTimeout:  q.BlockTimeout,
		RingSize:      int(q.RingSize),
		Shards:        q.Shards,
		MaxDiskSize:   int64(q.MaxDiskSize),
		MaxTenantSize: int64(q.MaxTenantSize),
		MaxAge:        q.MaxAge,
		Senders:       q.Senders,
		ReplayRate:    int64(q.ReplayRateLimit),
		MetadataKeys:  q.MetadataKeys,
		DrainTimeout:  q.DrainTimeout,
	}
	for _, signal := range signals {
		set.Signals[signal] = q.orderOf(signal)
	}
	return set
}
