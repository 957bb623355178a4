package engine

import (
	"cmp"
	"math"
	"time"

	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/ringqueue"
)

const (
	// syncAge is how long a record stays in the ring before the mirror is synced for it. It is
	// a little above lane.SpillAge, and leaves time for the sync within the 2 s that Crash promises.
	syncAge = 1250 * time.Millisecond
	// checkpointInterval spaces the checkpoints, whose cost grows with the ring when many lanes share it.
	checkpointInterval = 5 * time.Millisecond
)

// checkpointer is the loop's view of the one job that tends the folder and the mirrors.
type checkpointer struct {
	lock          *queuedir.FolderLock // the job's
	secured, busy bool
	since, nextAt time.Time
	urgent        bool // batches were spilled: until a checkpoint, a crash would repeat them
	checkFiles    bool // a tick has asked whether the files have been deleted
}

// mirrorState is what the loop knows of a ring's mirrors.
type mirrorState struct {
	checkpointed uint64 // the ring's change count at the last checkpoint
	unsynced     bool   // records have come since the last sync
	syncAt       time.Time
	lostAt       time.Time // records up to this time may not be in a mirror
}

// syncDue reports whether a record has been in the ring for too long to go unsynced.
// With a healthy backend none has, and the mirror is never synced.
func (e *loop) syncDue(q *queue) bool {
	return e.set.Durability == Crash && q.mirrors.unsynced && (e.phase == lane.Stopping || !q.mirrors.syncAt.After(e.now))
}

func (e *loop) maybeCheckpoint() {
	c, stopping := &e.checkpointer, e.phase == lane.Stopping
	if !e.set.durable() || c.busy {
		return
	}
	check := c.checkFiles && !stopping
	wanted := check
	for _, q := range e.queues {
		if e.syncDue(q) { // unless the record that it was due for has left
			if h := q.oldestInRing(); h == nil {
				q.mirrors.unsynced = false
			} else {
				q.mirrors.syncAt = h.OldestInRing().Add(syncAge)
			}
		}
		changed := q.ring.Changes() != q.mirrors.checkpointed
		wanted = wanted || e.syncDue(q) || changed && (c.urgent || stopping || !c.nextAt.After(e.now))
	}
	if wanted {
		start(e, e.beginCheckpoint(check).run, e.checkpointed)
	}
}

// checkpointJob writes a checkpoint, syncs the mirrors that need it, and if asked, checks the files. Its second half is the result.
type checkpointJob struct {
	lock  *queuedir.FolderLock
	rings []*ringqueue.Ring
	sync  []bool
	check bool
	room  int64 // for new mirrors

	secured       bool
	lost          []bool
	used, missing int64
	err           error
}

func (e *loop) beginCheckpoint(check bool) checkpointJob {
	c := &e.checkpointer
	c.busy, c.urgent = true, false
	c.since, c.nextAt = e.now, e.now.Add(checkpointInterval)
	c.checkFiles = c.checkFiles && !check
	job := checkpointJob{lock: c.lock, check: check, room: e.budget.Limit - e.budget.Used(), lost: make([]bool, len(e.queues))}
	for _, q := range e.queues {
		job.rings, job.sync = append(job.rings, q.ring), append(job.sync, e.syncDue(q))
		q.mirrors.checkpointed = q.ring.Changes()
		if e.syncDue(q) {
			q.mirrors.unsynced, q.mirrors.syncAt = false, e.now.Add(syncAge)
		}
	}
	return job
}

func (j checkpointJob) run() checkpointJob {
	for i, ring := range j.rings {
		j.err = cmp.Or(j.err, ring.Checkpoint())
		if j.sync[i] {
			err := ring.Sync()
			j.err, j.lost[i] = cmp.Or(j.err, err), err != nil
		}
	}
	if j.check {
		j.err = cmp.Or(j.err, j.lock.Renew())
	}
	j.secured = j.lock.Held()
	if !j.secured {
		j.room = math.MinInt64 / 2 // notice lost mirrors, but create none
	}
	for i, ring := range j.rings {
		before, _ := ring.DiskUsed()
		if j.check {
			deleted, err := ring.Repair(j.room)
			j.err, j.lost[i] = cmp.Or(j.err, err), j.lost[i] || deleted
		}
		used, missing := ring.DiskUsed()
		j.used += used
		j.missing += missing
		j.room -= used - before
	}
	return j
}

func (e *loop) checkpointed(j checkpointJob) {
	e.checkpointer.busy, e.checkpointer.secured = false, j.secured
	e.budget.Mirrors, e.budget.Missing = j.used, j.missing
	if j.err != nil {
		e.reporter.diskFailed(j.err, e.now)
	}
	for i, q := range e.queues {
		if j.lost[i] {
			q.mirrors.lostAt = e.now
			e.touchAll()
		}
	}
}
