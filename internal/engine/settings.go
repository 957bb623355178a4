package engine

import (
	"runtime"
	"time"

	"go.opentelemetry.io/collector/config/configretry"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/ringqueue"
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
	Blocking  Policy = iota // it waits; a network client, up to BlockTimeout
	Overwrite               // the oldest data makes room
	Reject                  // it gets ErrFull at once
)

// Order says which of a lane's data is sent first.
type Order = delivery.Order

// The orders.
const (
	OldestFirst = delivery.OldestFirst
	FreshFirst  = delivery.FreshFirst
	Strict      = delivery.Strict
	PerSource   = delivery.PerSource
)

// Settings is what an Engine runs with. The caller has validated it.
type Settings struct {
	// Signals holds the signals to serve, each with its order.
	Signals map[otlpwire.Signal]Order
	// Destination is started before the engine is opened, and shut down after it is closed. A Rescue that purges needs none.
	Destination destination.Destination
	Timeout     time.Duration // of one attempt
	Retry       configretry.BackOffConfig

	BatchSize    int // before compression
	BatchItems   int // 0: no limit
	FlushTimeout time.Duration

	FS            vfs.FS
	Directory     string // this component's own folder; see queuedir.Folder
	Durability    Durability
	Policy        Policy
	BlockTimeout  time.Duration
	RingSize      int // per signal
	Shards        int // 0: GOMAXPROCS, but at least 4 MiB a shard
	MaxDiskSize   int64
	MaxTenantSize int64         // 0: no limit
	MaxAge        time.Duration // 0: keep until delivered
	Senders       int           // per signal
	ReplayRate    int64         // wire bytes a second sent from the log; 0: no limit
	MetadataKeys  []string
	DrainTimeout  time.Duration

	// DrainOnly opens the queue for tasks: it accepts nothing, creates no mirror, and sends only what a task chooses.
	DrainOnly bool

	Logger *zap.Logger
	// OnHealth, if set, hears when trouble begins or changes, and nil when it ends.
	OnHealth func(trouble error)
	// OnAttempt, if set, hears of each finished attempt. It must not block.
	OnAttempt func(Attempt)
}

// Attempt describes one request to the destination.
type Attempt struct {
	Signal    otlpwire.Signal
	Reply     reply.Kind
	QueueWait time.Duration // from the acceptance of its oldest item to its start
	SendTime  time.Duration
}

// MinDiskSize returns the least max_disk_size for the given rings: their mirrors, and a little for the logs.
func MinDiskSize(ringSize, signals int) int64 {
	return int64(signals)*ringqueue.MirrorSize(ringSize) + 4<<20
}

// defaultShardSize is the least that a shard gets when their number is left open.
const defaultShardSize = 4 << 20

func (s *Settings) durable() bool     { return s.Durability != Memory }
func (s *Settings) multiTenant() bool { return len(s.MetadataKeys) > 0 }

// taskSenders returns how many requests a task may have in flight for a tenant's dead letters, or for a folder
// that it takes over. It leaves live data half.
func (s *Settings) taskSenders() int {
	if s.DrainOnly {
		return s.Senders
	}
	return max(s.Senders/2, 1)
}

// heapShare says how much of the rings is on Go's heap. The heap grows to twice what is live, so a ring there
// costs its size again in garbage. A little of that pays, because collections come less often, but
// beside three default rings there is less room for it within 150 MiB.
func (s *Settings) heapShare() *ringqueue.HeapShare {
	if len(s.Signals) >= 3 {
		return &ringqueue.HeapShare{Left: 8 << 20}
	}
	return &ringqueue.HeapShare{Left: 16 << 20}
}

// ring describes a signal's ring. Only one shard keeps the order of its records.
func (s *Settings) ring(signal otlpwire.Signal) ringqueue.Settings {
	shards := s.Shards
	if s.Signals[signal].Ordered() {
		shards = 1
	} else if shards == 0 {
		shards = max(min(runtime.GOMAXPROCS(0), s.RingSize/defaultShardSize), (s.RingSize-1)/ringqueue.MaxShardSize+1)
	}
	ring := ringqueue.Settings{Shards: shards, ShardSize: min(s.RingSize/shards, ringqueue.MaxShardSize), SyncPuts: s.Durability == Power}
	if s.durable() {
		ring.FS, ring.Dir = s.FS, queuedir.SignalDir(s.Directory, signal)
	}
	if s.DrainOnly {
		ring.Shards = 0
	}
	return ring
}

// rules describes a signal's lanes.
func (s *Settings) rules(signal otlpwire.Signal, wire otlpwire.Codec, now time.Time) lane.Rules {
	policy := policies[s.Policy]
	return lane.Rules{
		Order: s.Signals[signal], Senders: s.Senders, Divisible: signal.Divisible(), Timeout: s.Timeout, Retry: s.Retry,
		BatchSize: min(s.BatchSize, s.RingSize/4), BatchItems: s.BatchItems,
		Signal: signal, Codec: wire, FlushTimeout: s.FlushTimeout, MaxAge: s.MaxAge, Started: now, Durable: s.durable(), Paced: s.ReplayRate > 0,
		Grace: min(policy.grace, s.BlockTimeout/2), RoomPatience: policy.roomPatience, CallersWait: policy.callersWait,
	}
}
