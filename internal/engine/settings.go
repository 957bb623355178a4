package engine

import (
	"time"

	"go.opentelemetry.io/collector/config/configretry"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// Durability says what an acknowledgement means.
type Durability uint8

// The durabilities.
const (
	Crash  Durability = iota // in the ring and its mirror
	Memory                   // in the ring; no file is touched
	Power                    // synced to the device
)

// Policy says what happens to a caller when the queue is full.
type Policy uint8

// The policies.
const (
	Blocking  Policy = iota // it waits, up to BlockTimeout
	Overwrite               // the oldest data makes room
	Reject                  // it gets ErrFull at once
)

// Order says which of a lane's data is sent first.
type Order uint8

// The orders.
const (
	OldestFirst Order = iota // the backlog, over concurrent requests
	FreshFirst               // live data; the backlog keeps a share
	Strict                   // exactly as accepted, one request at a time
)

// Settings is what an Engine runs with. The caller has validated it.
type Settings struct {
	// Signals holds the signals to serve, each with its order.
	Signals map[otlpwire.Signal]Order
	// Destination is started before the engine is opened, and shut down after it is closed.
	Destination destination.Destination
	Timeout     time.Duration // of one attempt
	Retry       configretry.BackOffConfig

	BatchSize    int // before compression
	FlushTimeout time.Duration

	FS           vfs.FS
	Directory    string // this component's own folder; see queuedir.Folder
	Durability   Durability
	Policy       Policy
	BlockTimeout time.Duration
	RingSize     int // per signal
	Shards       int // 0: GOMAXPROCS, but at least 4 MiB a shard
	MaxDiskSize  int64
	MaxAge       time.Duration // 0: keep until delivered
	Senders      int           // per signal
	ReplayRate   int64         // wire bytes a second sent from the log; 0: no limit
	MetadataKeys []string
	DrainTimeout time.Duration

	// DrainOnly opens the queue to send what it holds: it accepts nothing and creates no mirror.
	DrainOnly bool

	Logger *zap.Logger
	// OnHealth, if set, hears when trouble begins or changes, and nil when it ends. It must not block.
	OnHealth func(trouble error)
	// OnAttempt, if set, hears of each finished attempt. It must not block.
	OnAttempt func(Attempt)
}

// Attempt describes one request to the destination.
type Attempt struct {
	Signal    otlpwire.Signal
	Delivered bool
	QueueWait time.Duration // from the acceptance of its oldest item to its start
	SendTime  time.Duration
}
