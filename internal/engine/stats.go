package engine

import (
	"time"

	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// What lanes count.
type (
	// Totals counts what became of items.
	Totals = lane.Totals
	// Tier is what the ring or the log holds.
	Tier = lane.Tier
	// DropReason says why items were lost.
	DropReason = lane.DropReason
)

// The reasons for a drop.
const (
	Overwritten = lane.Overwritten
	Expired     = lane.Expired
	Damaged     = lane.Damaged
	Rejected    = lane.Rejected
	Refused     = lane.Refused
	Shutdown    = lane.Shutdown
	Purged      = lane.Purged
)

// Stats is a snapshot of an engine. Totals count from Open.
type Stats struct {
	Signals   map[otlpwire.Signal]SignalStats
	DiskUsed  int64 // bytes in mirrors, logs and dead letters
	DiskLimit int64 // 0 under Memory
	// DiskFailing is set from a failure of the disk until it has been calm for a few seconds.
	DiskFailing bool
	// DeadLetters counts the items that are stored as such.
	DeadLetters int64
	// DeadLettersEvicted counts dead-lettered items that gave way to newer ones.
	DeadLettersEvicted int64
}

// SignalStats describes one signal. Its totals add up in every snapshot.
type SignalStats struct {
	lane.Stats
	// Capacity is the bytes that the signal can hold before the policy applies to its largest lane.
	Capacity int64
	// NotAccepted counts items whose callers got an error.
	NotAccepted int64
	// Blocked is the time that callers have spent waiting for room.
	Blocked time.Duration
	Lanes   []LaneStats
}

// LaneStats describes one live tenant, with its deferred data. Its totals end when its idle lanes have expired.
type LaneStats struct {
	lane.Stats
	Tenant queuedir.Tenant
	Since  time.Time // when its totals began
}

func (e *loop) snapshot() Stats {
	stats := Stats{Signals: map[otlpwire.Signal]SignalStats{}, DiskFailing: e.reporter.disk.active(), DeadLetters: e.deadLetters.stored, DeadLettersEvicted: e.deadLetters.evicted}
	if e.set.durable() {
		stats.DiskUsed, stats.DiskLimit = e.budget.Used(), e.budget.Limit
	}
	for _, q := range e.queues {
		s := SignalStats{Stats: q.past, NotAccepted: q.intake.refused.Load(), Blocked: time.Duration(q.intake.blocked.Load())}
		var logs int64
		places := map[queuedir.Tenant]int{}
		for _, h := range q.lanes {
			own := h.Stats()
			s.Add(own)
			logs += h.use.Disk
			if tenant, known := h.Tenant(); !known {
				continue
			} else if i, seen := places[tenant]; seen {
				s.Lanes[i].Add(own)
			} else {
				places[tenant], s.Lanes = len(s.Lanes), append(s.Lanes, LaneStats{own, tenant, h.since})
			}
		}
		s.Capacity = int64(q.ringSize)
		if e.set.durable() {
			s.Capacity = max(e.budget.Holds(s.Capacity, logs), s.Ring.Bytes+s.Log.Bytes)
		}
		stats.Signals[q.signal] = s
	}
	return stats
}
