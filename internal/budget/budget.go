// Package budget is the arithmetic of max_disk_size: what all of a component's files take,
// how far each lane's log may grow, and which gives way. It does no I/O.
//
// Space is counted before it is written, and given back only after it is deleted.
package budget

import (
	"iter"
	"math"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

const (
	// folderOverhead covers the directories and small files outside the logs.
	folderOverhead = 64 << 10
	// keptShare is the part of the logs' space that a large lane leaves to the others.
	keptShare = 0.1
)

// Sharing says how one lane is kept from taking all the space.
type Sharing uint8

// The ways of sharing.
const (
	AtSpill    Sharing = iota // a lane beyond its share may not spill
	AtGate                    // tenants share a ring, so a lane beyond its share may not accept
	ByEviction                // the largest lane gives way
)

// Budget is what takes up the disk, in bytes. Its owner keeps the fields current.
type Budget struct {
	Limit   int64
	Sharing Sharing
	Lanes   int

	TenantLimit int64 // on all the logs of one tenant; 0: none
	tenants     map[queuedir.Tenant]int64

	Logs        int64 // the lanes'
	DeadLetters int64
	Mirrors     int64
	Missing     int64 // kept free for mirrors that are yet to be created
	Unserved    int64 // files of signals that have no pipeline

	volumeFull bool
	volume     int64 // what the logs had when the volume was full
}

// Used returns the space that the files take.
func (b *Budget) Used() int64 {
	return folderOverhead + b.Logs + b.DeadLetters + b.Mirrors + b.Unserved
}

// SegmentSize returns how large a lane's segment may grow, so that an eviction drops little.
func (b *Budget) SegmentSize() int64 { return min(b.Limit/64, 64<<20) }

// VolumeIsFull keeps the logs from growing beyond what they have now. So a full volume is a full queue.
func (b *Budget) VolumeIsFull() { b.volume, b.volumeFull = min(b.Logs, b.Capacity()), true }

// RetryVolume undoes VolumeIsFull, because someone else may have made room.
func (b *Budget) RetryVolume() { b.volumeFull = false }

// Capacity returns the space for the lanes' logs. A little is always left for dead letters:
// writing one may be the only way to free a segment.
func (b *Budget) Capacity() int64 {
	capacity := max(b.Limit-folderOverhead-b.Mirrors-b.Missing-b.Unserved-max(b.DeadLetters, b.Limit/100), 0)
	if b.volumeFull {
		return min(capacity, b.volume)
	}
	return capacity
}

// shareLeft returns how far a lane may grow: to an equal share, or until only the kept part of the space is free.
func (b *Budget) shareLeft(has int64, kept float64) int64 {
	lanes, capacity := int64(max(b.Lanes, 1)), b.Capacity()
	if b.Sharing == AtGate {
		lanes++ // the next to come
	}
	return max(capacity/lanes-has, capacity-int64(kept*float64(capacity))-b.Logs)
}

// Room returns how much a lane that has some space may spill.
func (b *Budget) Room(has int64) int64 {
	free := b.Capacity() - b.Logs
	switch b.Sharing {
	case ByEviction:
		return free
	case AtGate:
		// A burst can get past the gate before it shuts. That may have half of what is kept, not all.
		return min(free, b.shareLeft(has, keptShare/2))
	default:
		return min(free, b.shareLeft(has, keptShare))
	}
}

// Admission returns how much a lagging lane that has some space may hold in the ring before its gate shuts.
func (b *Budget) Admission(has int64) int64 {
	if b.Sharing != AtGate {
		return math.MaxInt64
	}
	return b.shareLeft(has, keptShare)
}

// CountTenant adds to the space that a tenant's logs take, which Logs includes.
func (b *Budget) CountTenant(tenant queuedir.Tenant, more int64) {
	if b.tenants == nil {
		b.tenants = map[queuedir.Tenant]int64{}
	}
	if b.tenants[tenant] += more; b.tenants[tenant] == 0 {
		delete(b.tenants, tenant)
	}
}

// TenantRoom returns how much a tenant's logs may grow within its limit.
func (b *Budget) TenantRoom(tenant queuedir.Tenant) int64 {
	if b.TenantLimit == 0 {
		return math.MaxInt64
	}
	return b.TenantLimit - b.tenants[tenant]
}

// Holds returns what a signal can hold before its policy applies, given its ring and the space that its logs have.
func (b *Budget) Holds(ring, has int64) int64 {
	if b.Sharing == AtGate {
		ring = 0 // the gate counts it against the disk
	}
	return ring + has + max(min(b.Room(has), b.Admission(has)), 0)
}

// DeadLetterRoom returns the space that the dead letters may take in all.
func (b *Budget) DeadLetterRoom() int64 {
	room := min(b.Limit/10, b.Limit-b.Missing-b.Used()+b.DeadLetters)
	// A queue that is over a lowered limit must still be able to get past a bad batch.
	return max(room, min(b.Limit/100, b.Logs-b.Capacity()))
}

// Victim returns the lane with the largest log, or the zero value if no log has a segment to evict.
func Victim[Lane any](sizes iter.Seq2[Lane, int64]) (victim Lane) {
	largest := int64(logstore.Overhead)
	for lane, size := range sizes {
		if size > largest {
			victim, largest = lane, size
		}
	}
	return victim
}
