package engine

import (
	"time"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// Stats is a snapshot of an engine. Totals count from Open.
type Stats struct {
	Signals   map[otlpwire.Signal]SignalStats
	DiskUsed  int64 // bytes in mirrors, logs and dead letters
	DiskLimit int64 // 0 under Memory
	// DeadLettersEvicted counts dead-lettered items that gave way to newer ones.
	DeadLettersEvicted int64
}

// SignalStats describes one signal. In every snapshot, in items:
//
//	Accepted + Recovered = Delivered + Ring.Items + Log.Items + DeadLettered + Σ Dropped
type SignalStats struct {
	Totals
	Ring, Log Tier
	// Oldest is when the oldest queued item was accepted; zero if there is none.
	Oldest time.Time
	// Capacity is the bytes that the signal can hold before the policy applies to its largest lane.
	Capacity int64
	// Refused counts items whose callers got an error.
	Refused int64
	// Blocked is the time that callers have spent waiting for room.
	Blocked time.Duration
	Lanes   []LaneStats
}

// Totals counts what became of items.
type Totals struct {
	Accepted     int64
	Recovered    int64 // found on disk
	Delivered    int64
	DeadLettered int64
	Dropped      [len(DropReasons)]int64 // by DropReason
	Spilled      int64                   // written to the log
	Replayed     int64                   // delivered from the log
	Retries      int64                   // requests, not items: attempts that failed and will be made again
}

// Tier is what the ring or the log holds. An item is in one tier at a time.
type Tier struct {
	Items int64
	Bytes int64 // before compression in the ring; as stored in the log
}

// LaneStats describes one live lane. Its totals end when an idle lane expires.
type LaneStats struct {
	Totals
	Tenant    queuedir.Tenant
	Since     time.Time // when its totals began
	Ring, Log Tier
	Oldest    time.Time
}

// DropReason says why items were lost.
type DropReason uint8

// The reasons for a drop.
const (
	Overwritten DropReason = iota // made room for newer data
	Expired                       // older than MaxAge
	Damaged                       // their bytes failed a checksum, or their file is gone
	Rejected                      // left out of a partial success
	Refused                       // refused for good, with no room among the dead letters
	Shutdown                      // unsent at the end, under Memory
)

// DropReasons lists every reason.
var DropReasons = [...]DropReason{Overwritten, Expired, Damaged, Rejected, Refused, Shutdown}

func (r DropReason) String() string {
	return [...]string{"overwritten", "expired", "damaged", "rejected", "refused", "shutdown"}[r]
}

func (t *Tier) add(other Tier) {
	t.Items += other.Items
	t.Bytes += other.Bytes
}

func (e *Engine) snapshot() Stats {
	stats := Stats{Signals: map[otlpwire.Signal]SignalStats{}, DeadLettersEvicted: e.dead.evicted}
	if e.durable() {
		stats.DiskUsed, stats.DiskLimit = e.diskUsed(), e.set.MaxDiskSize
	}
	for _, q := range e.queues {
		s := SignalStats{Totals: q.totals, Refused: q.refused.Load(), Blocked: time.Duration(q.blocked.Load())}
		var logs int64
		for _, l := range q.lanes {
			lane := LaneStats{Totals: l.totals, Tenant: l.tenant, Since: l.since, Ring: l.ring, Oldest: l.oldest()}
			if items := l.log.items(); items > 0 {
				lane.Log = Tier{items, l.log.usage.Bytes}
			}
			s.Ring.add(lane.Ring)
			s.Log.add(lane.Log)
			s.Oldest = earlier(s.Oldest, lane.Oldest)
			logs += l.log.disk
			if l.named {
				s.Lanes = append(s.Lanes, lane)
			}
		}
		s.Capacity = max(q.capacity(logs), s.Ring.Bytes+s.Log.Bytes)
		stats.Signals[q.signal] = s
	}
	return stats
}
