package engine

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

const (
	// syncWindow is how long an acknowledged item may go unsynced under Crash.
	syncWindow = 2 * time.Second
	// moment is how long a working disk may take to learn of a delivery or a spill.
	moment = 50 * time.Millisecond
	// repairTime is how long the engine may take to bring its files up to date once the disk works again.
	repairTime = 3 * time.Second
	// patience is how long retryable errors must last before they can break a lane's order.
	// For a single item, that is itemPatience.
	patience, itemPatience = time.Minute, 10 * time.Second
	largestBatch           = 8 * kib
	// mirroredBytes is the most that a signal has outside its log: the largest ring, one left by earlier settings, and an oversize item.
	mirroredBytes = (32 + 32 + 40) * kib
)

// oracle knows which repeats and losses docs/guarantees.md excuses. It is told of each end of an engine,
// with that engine's last Stats, and excuses named items a bounded number of times. A request that the
// backend stored without the engine hearing so is excused by the link.
type oracle struct {
	*rig
	faults          []*diskFault // since the last power loss
	repeats, losses allowances
	torn            bool // a power loss or a failed sync may have left partial writes
	unclean         bool // some end was excused anything
	firstDelivery   int  // of the running engine

	segmentWrittenAt atomic.Int64
}

// watchSpills is the hook of a disk that works.
func (o *oracle) watchSpills(kind memfs.Kind, path string) error {
	if kind == memfs.Write && strings.HasSuffix(path, ".seg") {
		o.segmentWrittenAt.Store(time.Now().UnixNano())
	}
	return nil
}

// diskFault is a time during which the disk failed, hung or was full.
type diskFault struct {
	from, until   time.Time    // until is zero while it lasts
	failedAppends atomic.Int64 // each can leave a copy of its batches in a segment
	failedSync    atomic.Bool  // the kernel may then drop what the sync covered
}

// watch records what a hook fails.
func (f *diskFault) watch(hook memfs.Hook) memfs.Hook {
	return func(kind memfs.Kind, path string) error {
		err := hook(kind, path)
		if err != nil && kind == memfs.Sync {
			f.failedSync.Store(true)
		}
		if err != nil && (kind == memfs.SyncDir || strings.HasSuffix(path, ".seg") && (kind == memfs.Sync || kind == memfs.Close)) {
			f.failedAppends.Add(1)
		}
		return err
	}
}

func (f *diskFault) lastedUntil(t time.Time) bool { return f.until.IsZero() || !f.until.Before(t) }

// exposes reports whether the fault may have kept an item from being synced.
func (f *diskFault) exposes(it item) bool {
	return it.ackedAt.After(f.from.Add(-syncWindow)) && f.lastedUntil(it.ackedAt)
}

// allowance excuses some of a set of items, each once, up to a total.
type allowance struct {
	ids  map[int]bool
	left int
}

type allowances []*allowance

// spend takes an item's cost from the first allowance that covers it, and reports whether there was one.
func (as allowances) spend(id, cost int) bool {
	for _, a := range as {
		if a.ids[id] && a.left >= cost {
			a.ids[id], a.left = false, a.left-cost
			return true
		}
	}
	return false
}

func (o *oracle) allowance(total int, covers func(item) bool) *allowance {
	a := &allowance{ids: map[int]bool{}, left: total}
	for id, it := range o.items {
		if covers(it) {
			a.ids[id] = true
		}
	}
	return a
}

// requireRepeatsExcused runs before new excuses are given, so that none covers an earlier repeat.
func (o *oracle) requireRepeatsExcused() {
	for id := range o.items {
		for it := &o.items[id]; it.delivered > 1+it.mayRepeat; it.mayRepeat++ {
			if !o.repeats.spend(id, it.size) {
				o.Fatalf("item %d arrived %d times, and may arrive %d times: %+v", id, it.delivered, 1+it.mayRepeat, *it)
			}
		}
	}
}

// afterShutdown reports whether anything is excused: "with a full queue, the delivered part of a batch that was split".
func (o *oracle) afterShutdown(last Stats) (excused bool) {
	o.requireRepeatsExcused()
	excused = o.excuseUnrepairedFaults()
	// A lane is refused once it reaches into the last tenth, and the batch needs room of its own.
	if last.DiskUsed+int64(o.set.RingSize) > last.DiskLimit*9/10 {
		excused = o.excuseSplitBatches(last) || excused
	}
	o.firstDelivery, o.unclean = len(o.deliveries), o.unclean || excused
	o.torn = o.torn || o.syncFailed()
	return excused
}

// afterKill excuses "what was in flight or being spilled; during a replay, up to as many delivered requests again".
func (o *oracle) afterKill(last Stats) {
	if o.syncFailed() {
		o.afterLossOfCache(last, func(it item) bool {
			return slices.ContainsFunc(o.faults, func(f *diskFault) bool { return f.failedSync.Load() && f.exposes(it) })
		})
		return
	}
	o.requireRepeatsExcused()
	o.excuseUnrepairedFaults()
	o.excuseSplitBatches(last)

	recent, behind := time.Now().Add(-moment), map[laneID]int{}
	for _, d := range slices.Backward(o.deliveries[o.firstDelivery:]) {
		replaying := last.Signals[d.lane.signal].Log.Items > 0 || d.at.After(recent)
		if behind[d.lane]++; replaying && behind[d.lane] <= 2*o.set.Senders {
			for _, id := range d.ids {
				o.items[id].mayRepeat++
			}
		}
	}
	// The mirror learns of deliveries and spills a moment late, which costs at most what it holds.
	spilling := time.Unix(0, o.segmentWrittenAt.Load()).After(recent)
	for signal := range last.Signals {
		o.repeats = append(o.repeats, o.allowance(mirroredBytes, func(it item) bool {
			return it.lane.signal == signal && it.lastArrivedAt.After(recent)
		}), o.allowance(mirroredBytes, func(it item) bool {
			return it.lane.signal == signal && spilling && (it.delivered <= it.mayRepeat || it.lastArrivedAt.After(recent))
		}))
	}
	o.firstDelivery, o.unclean = len(o.deliveries), true
}

// afterPowerLoss excuses the loss of what was not yet synced.
func (o *oracle) afterPowerLoss(last Stats) {
	unsynced := time.Now().Add(-syncWindow)
	o.afterLossOfCache(last, func(it item) bool {
		return it.ackedAt.After(unsynced) || slices.ContainsFunc(o.faults, func(f *diskFault) bool { return f.exposes(it) })
	})
	o.faults = nil
}

// afterLossOfCache excuses "delivered data whose file had not yet been deleted": each copy of an item may
// come back, from the mirror, a segment and each deferral. Under Crash it also excuses the loss of unsynced items,
// but of no more than the ring held: the log is synced before it has anything.
func (o *oracle) afterLossOfCache(last Stats, unsynced func(item) bool) {
	o.requireRepeatsExcused()
	copies := 1
	for _, f := range o.faults {
		copies += int(f.failedAppends.Load())
	}
	for id := range o.items {
		it := &o.items[id]
		it.mayRepeat += it.delivered + copies + it.failures
	}
	if o.set.Durability == Crash {
		for signal, s := range last.Signals {
			o.losses = append(o.losses, o.allowance(int(s.Ring.Items), func(it item) bool { return it.lane.signal == signal && unsynced(it) }))
		}
	}
	o.firstDelivery, o.unclean, o.torn = len(o.deliveries), true, true
}

func (o *oracle) syncFailed() bool {
	return slices.ContainsFunc(o.faults, func(f *diskFault) bool { return f.failedSync.Load() })
}

// excuseUnrepairedFaults covers an end "while the disk fails, or just after": it may not have been told
// of the deliveries and spills since it began to fail.
func (o *oracle) excuseUnrepairedFaults() (excused bool) {
	since, copies := time.Now(), 1
	for _, f := range slices.Backward(o.faults) {
		if f.lastedUntil(since.Add(-repairTime)) {
			since, copies, excused = f.from, copies+int(f.failedAppends.Load()), true
		}
	}
	if !excused {
		return false
	}
	// During a replay the cursor was already some requests behind.
	unsaved, behind := map[int]int{}, map[laneID]int{}
	for _, d := range slices.Backward(o.deliveries[o.firstDelivery:]) {
		if d.at.Before(since.Add(-moment)) {
			behind[d.lane]++
		}
		if behind[d.lane] <= o.set.Senders {
			for _, id := range d.ids {
				unsaved[id]++
			}
		}
	}
	for id := range o.items {
		if it := &o.items[id]; unsaved[id] > 0 || it.delivered <= it.mayRepeat {
			it.mayRepeat += unsaved[id] + copies
		}
	}
	// A batch that was delivered in part when the fault began, and was due to spill, is whole in the mirror.
	o.repeats = append(o.repeats, o.allowance(mirroredBytes, func(it item) bool {
		return it.lastArrivedAt.After(since.Add(-lane.SpillAge)) && it.lastArrivedAt.Before(since)
	}))
	return true
}

// excuseSplitBatches covers the delivered parts of batches that are still in the ring, where the mirror has them whole.
func (o *oracle) excuseSplitBatches(last Stats) (excused bool) {
	for signal, s := range last.Signals {
		lowered := s.Recovered > 0 && min(o.set.BatchSize, o.set.RingSize/4) < largestBatch
		bySource := o.set.Signals[signal] == PerSource && o.sources > 0
		if s.Ring.Items > 0 && (s.Retries > 0 || o.set.BatchItems > 0 || lowered || bySource) && s.Delivered+s.DeadLettered > 0 {
			o.repeats = append(o.repeats, o.allowance(int(s.Ring.Bytes), func(it item) bool { return it.lane.signal == signal && it.delivered > 0 }))
			excused = true
		}
	}
	return excused
}

// mayOvertake excuses a scout, and what passes deferred data, in a lane whose retryable errors began long enough before.
func (o *oracle) mayOvertake(behind, ahead item) bool {
	since, troubled := o.firstFailure[behind.lane]
	return troubled && ahead.arrivedAt.Sub(since) >= itemPatience && (ahead.scouted || behind.failures > 0)
}

// excuseDeferrals covers data that a kill found on its way to a deferred lane: that is a spill, from one log to another.
func (o *oracle) excuseDeferrals(killed *Engine) {
	for h := range killed.loop.lanes {
		tenant, _ := h.Tenant()
		deferring := laneID{h.signal, strings.Join(tenant.Metadata()[tenantKey], ",")}
		for id := range o.items {
			if it := &o.items[id]; h.Deferred() && it.lane == deferring && it.failures > 0 {
				it.mayRepeat++
			}
		}
	}
}
