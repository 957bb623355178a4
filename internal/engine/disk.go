package engine

import (
	"time"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/ringqueue"
	"github.com/otelcarrier/carrier/internal/vfs"
)

const (
	// diskPatience is how long the disk may take over a job before it counts as unusable.
	diskPatience = 2 * time.Second
	// diskRetry is the pause after the disk has failed.
	diskRetry = time.Second
	// folderOverhead covers the directories and small files outside the logs.
	folderOverhead = 64 << 10
)

// disk is the budget that all of a component's files share.
type disk struct {
	logs     int64 // the lanes'
	mirrors  int64
	missing  int64 // kept free for mirrors that are yet to be created
	unserved int64 // files of signals that have no pipeline

	roomChanged bool
	victim      *lane     // is to delete its oldest segment, or is doing so
	evictAt     time.Time // after a failure
	jobs        int
	progressAt  time.Time
}

// MinDiskSize returns the least max_disk_size for the given rings: their mirrors, and a little for the logs.
func MinDiskSize(ringSize, signals int) int64 {
	return int64(signals)*ringqueue.MirrorSize(ringSize) + 4<<20
}

// resize changes what a lane's log counts for.
func (d *disk) resize(lane *int64, size int64) {
	d.logs += size - *lane
	d.roomChanged = d.roomChanged || size < *lane
	*lane = size
}

func (e *Engine) diskUsed() int64 {
	return folderOverhead + e.disk.logs + e.disk.mirrors + e.disk.unserved + e.dead.disk
}

// logCapacity returns the space for the lanes' logs. A little is always left for dead letters:
// writing one may be the only way to free a segment.
func (e *Engine) logCapacity() int64 {
	dead := max(e.dead.disk, e.set.MaxDiskSize/100)
	return max(e.set.MaxDiskSize-folderOverhead-e.disk.mirrors-e.disk.missing-e.disk.unserved-dead, 0)
}

func (e *Engine) segmentSize() int64 { return min(e.set.MaxDiskSize/64, 64<<20) }

// keptShare is the part of the logs' space that a large lane leaves to the others.
const keptShare = 0.1

// beyondShare reports whether a lane that grew by some bytes would have more than an equal share,
// and reach into the part of the space that is kept.
func (l *lane) beyondShare(more int64, kept float64) bool {
	return more > l.engine.shareLeft(l.log.disk, kept)
}

// shareLeft returns how far a lane that has some disk space may grow.
func (e *Engine) shareLeft(has int64, kept float64) int64 {
	var lanes int64
	for _, q := range e.queues {
		lanes += int64(len(q.lanes))
	}
	if e.multiTenant() {
		lanes++ // the next to come
	}
	capacity := e.logCapacity()
	return max(capacity/lanes-has, capacity-int64(kept*float64(capacity))-e.disk.logs)
}

// capacity returns what a signal can hold, given the disk space that its logs have.
func (q *queue) capacity(logs int64) int64 {
	e, ring := q.engine, int64(q.ringSize)
	if !e.durable() {
		return ring
	}
	room := e.logCapacity() - e.disk.logs
	if e.set.Policy != Overwrite {
		room = min(room, e.shareLeft(logs, keptShare))
		if e.multiTenant() {
			ring = 0 // the gate counts it against the disk
		}
	}
	return ring + logs + max(room, 0)
}

// fits reports whether the lane may spill some bytes. Shares are kept in one of three ways: by
// evicting from the largest lane, by the gate where tenants share a ring, and otherwise here.
func (l *lane) fits(cost int64) bool {
	e := l.engine
	switch {
	case e.disk.logs+cost > e.logCapacity():
		return false
	case e.set.Policy == Overwrite:
		return true
	case e.multiTenant():
		// A burst can get past the gate before it shuts. That may have half of what is kept, not all.
		return !l.beyondShare(cost, keptShare/2)
	default:
		return !l.beyondShare(cost, keptShare)
	}
}

// overShare reports whether the lane's gate should be shut.
func (l *lane) overShare() bool {
	e := l.engine
	if !e.durable() || !e.multiTenant() || e.set.Policy == Overwrite || !l.lagging() || !l.beyondShare(l.ring.Bytes, keptShare) {
		return false
	}
	l.want(diskRoom)
	return true
}

// makeRoom reports whether the policy will make room for a spill of some bytes.
func (e *Engine) makeRoom(cost int64) bool {
	// What running jobs have reserved can be evicted once it is written.
	return e.set.Policy == Overwrite && cost <= e.logCapacity() && (e.evict() || e.disk.jobs > 0 && !e.diskStalled())
}

// evict has the largest lane delete its oldest segment, and reports whether one is going.
// They go one at a time, so that no more is dropped than is needed.
func (e *Engine) evict() bool {
	if !e.due(e.disk.evictAt) {
		return false
	}
	d := &e.disk
	if d.victim != nil {
		return !d.victim.logStalled()
	}
	largest := int64(logstore.Overhead)
	for l := range e.lanes {
		if l.log.usage.Disk > largest {
			d.victim, largest = l, l.log.usage.Disk
		}
	}
	if d.victim != nil {
		d.victim.touch()
	}
	return d.victim != nil
}

func (e *Engine) diskStalled() bool { return e.now.Sub(e.disk.progressAt) >= diskPatience }

func (l *lane) finishEviction(j *logJob) {
	e := l.engine
	l.log.evicting, l.log.evicted = false, max(l.log.evicted, j.evicted)
	e.disk.victim, e.disk.roomChanged = nil, true
	if j.evicted == 0 {
		e.disk.evictAt = e.now.Add(diskRetry)
	}
	if j.evictErr != nil {
		e.noteDiskTrouble(j.evictErr)
	}
	if j.evictedItems > 0 {
		l.queue.noteLoss(Overwritten.String(), "")
		l.count(func(t *Totals) { t.Dropped[Overwritten] += j.evictedItems })
	}
}

// failWrite pauses the lane's spills. A full volume is a full queue, so overwrite makes room in it instead.
func (l *lane) failWrite(err error) {
	e := l.engine
	e.noteDiskTrouble(err)
	if !vfs.IsFull(err) || e.set.Policy != Overwrite || !e.evict() {
		l.log.writeAt = e.now.Add(diskRetry)
	}
}
