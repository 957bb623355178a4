package engine

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/ringqueue"
)

const (
	// defaultShardSize is the least that a shard gets when their number is left open.
	defaultShardSize = 4 << 20
	// maxLanes bounds the live lanes of a signal.
	maxLanes = 4096
	// laneIdleTime is how long an empty lane lives.
	laneIdleTime = time.Minute
	// longestPoll is the longest that a record goes unseen while more keep coming.
	longestPoll = 200 * time.Millisecond
)

// queue is one signal: a ring, and the lanes that it feeds.
type queue struct {
	// Fixed once Open returns.
	engine      *Engine
	signal      otlpwire.Signal
	order       Order
	ring        *ringqueue.Ring
	ringSize    int // the setting, unless one shard cannot hold it
	batchSize   int // the setting, unless the ring is too small for it
	recordSize  int // larger requests are split
	keptSenders int

	// Shared with callers.
	gatesMu sync.RWMutex
	gates   map[queuedir.Tenant]*gate
	jam     condition // raised while a caller waits for room that only the backend can make
	refused atomic.Int64
	blocked atomic.Int64 // nanoseconds

	prefetching atomic.Bool

	// The loop's.
	lanes    []*lane
	byTenant map[queuedir.Tenant]*lane
	byFolder map[string]*lane
	drained  []ringqueue.Record // a buffer for drain
	inbox    []*batch           // from callers that could not use the ring
	lines    [spareSender + 1][]*lane
	sending  int
	probing  int // of those, the attempts of failing lanes
	pollAt   time.Time
	pressed  time.Time // while the ring is filling: records up to this time are in the way
	totals   Totals
	mirrors  mirrorState
	health   queueHealth
}

// heapShare says how much of the rings is on Go's heap. The heap grows to twice what is live, so a ring there
// costs its size again in garbage. A little of that pays, because collections come less often, but
// beside three default rings there is less room for it within 150 MiB.
func heapShare(signals int) *ringqueue.HeapShare {
	if signals >= 3 {
		return &ringqueue.HeapShare{Left: 8 << 20}
	}
	return &ringqueue.HeapShare{Left: 16 << 20}
}

func (e *Engine) openQueue(signal otlpwire.Signal, order Order, heap *ringqueue.HeapShare) error {
	shards := e.set.Shards
	if order == Strict {
		shards = 1
	} else if shards == 0 {
		shards = max(min(runtime.GOMAXPROCS(0), e.set.RingSize/defaultShardSize), (e.set.RingSize-1)/ringqueue.MaxShardSize+1)
	}
	set := ringqueue.Settings{
		Shards: shards, ShardSize: min(e.set.RingSize/shards, ringqueue.MaxShardSize),
		Heap: heap, SyncPuts: e.set.Durability == Power, Wake: e.wake,
	}
	if e.durable() {
		set.FS, set.Dir = e.set.FS, queuedir.SignalDir(e.set.Directory, signal)
	}
	if e.set.DrainOnly {
		set.Shards = 0
	}
	ring, damage, err := ringqueue.Open(set)
	if err != nil {
		return err
	}
	q := &queue{
		engine: e, signal: signal, order: order, ring: ring,
		ringSize: shards * set.ShardSize, batchSize: min(e.set.BatchSize, e.set.RingSize/4),
		gates: map[queuedir.Tenant]*gate{}, byTenant: map[queuedir.Tenant]*lane{}, byFolder: map[string]*lane{},
	}
	q.recordSize = min(q.batchSize, set.ShardSize/2)
	if e.multiTenant() {
		q.keptSenders = min(max(e.set.Senders/4, 1), e.set.Senders-1)
	} else {
		q.laneOf("")
	}
	e.queues, e.bySignal[signal] = append(e.queues, q), q

	for _, d := range damage {
		q.noteLoss(Damaged.String(), d.Error())
		q.totals.Recovered += int64(d.Items)
		q.totals.Dropped[Damaged] += int64(d.Items)
	}
	q.drain()
	q.totals.Recovered, q.totals.Accepted = q.totals.Recovered+q.totals.Accepted, 0
	for _, l := range q.lanes {
		l.totals.Recovered, l.totals.Accepted = l.totals.Accepted, 0
	}
	if !e.durable() {
		return nil
	}
	return e.openLogs(q)
}

func (e *Engine) multiTenant() bool { return len(e.set.MetadataKeys) > 0 }

// drain hands new records to their lanes.
func (q *queue) drain() {
	records := q.drained[:0]
	complete := q.ring.Drain(func(r ringqueue.Record) { records = append(records, r) })
	if q.order != Strict {
		// Merge the shards: requests that came together are alike, and compress better side by side.
		slices.SortStableFunc(records, func(a, b ringqueue.Record) int { return cmp.Compare(a.Time(), b.Time()) })
	}
	var l *lane
	for _, r := range records {
		if key := r.Key(); l == nil || string(key) != string(l.tenant) {
			if l = q.byTenant[queuedir.Tenant(key)]; l == nil {
				l = q.laneOf(queuedir.Tenant(key))
			}
			l.touch()
		}
		l.add(r)
	}
	clear(records) // or they would keep a retired shard in memory
	q.drained = records
	if l != nil {
		q.mirrors.unsynced = true
		q.pollAt = q.engine.now.Add(min(q.engine.set.FlushTimeout, longestPoll))
	}
	// These must come after every record that was acknowledged before them.
	if complete {
		for _, b := range q.inbox {
			q.laneOf(b.caller.tenant).addUnmirrored(b)
		}
		q.inbox = nil
	}
}

// arm decides what wakes the loop. While records keep coming it looks about once a batch, or
// when the poll is due; a record that it has not seen by then is younger than flush_timeout.
func (q *queue) arm() bool {
	e := q.engine
	if len(q.inbox) > 0 || e.shutdown.begun() || e.due(q.pollAt) {
		return q.ring.Arm(0)
	}
	return q.ring.Arm(q.recordSize)
}

// laneOf returns a tenant's lane, which it creates if need be.
func (q *queue) laneOf(tenant queuedir.Tenant) *lane {
	l := q.byTenant[tenant]
	if l == nil {
		l = q.addLane(tenant.Folder())
		l.name(tenant)
	}
	return l
}

// addLane returns the lane that keeps its log in a folder. One that Open found
// there learns its tenant from the first batch or record.
func (q *queue) addLane(folder string) *lane {
	l := q.byFolder[folder]
	if l == nil {
		l = newLane(q, folder)
		q.lanes, q.byFolder[folder] = append(q.lanes, l), l
	}
	return l
}

// expireLanes forgets the lanes that have been empty for the given time.
func (q *queue) expireLanes(idle time.Duration) {
	q.gatesMu.Lock()
	defer q.gatesMu.Unlock()
	q.lanes = slices.DeleteFunc(q.lanes, func(l *lane) bool {
		if !l.empty() || !l.log.atRest() || q.engine.now.Sub(l.usedAt) < idle {
			return false
		}
		if l.named {
			if l.tenant == "" && !q.engine.multiTenant() {
				return false
			}
			delete(q.byTenant, l.tenant)
			delete(q.gates, l.tenant)
		}
		delete(q.byFolder, l.folder)
		return true
	})
}
