package engine

import (
	"cmp"
	"time"

	"github.com/otelcarrier/carrier/internal/queuedir"
)

const (
	// syncAge is how long a record stays in the ring before the mirror is synced for it. It is
	// a little above spillAge, and leaves time for the sync within the 2 s that Crash promises.
	syncAge = 1250 * time.Millisecond
	// noteInterval spaces the checkpoints, whose cost grows with the ring when many lanes share it.
	noteInterval = 5 * time.Millisecond
)

// keeper is the loop's view of the one job that tends the folder and the mirrors.
type keeper struct {
	lock    queuedir.FolderLock // the job's
	secured bool                // the lock is held
	busy    bool
	since   time.Time
	urgent  bool // batches were spilled: until a checkpoint, a crash would repeat them
	noteAt  time.Time
	check   bool // a tick has asked whether the files have been deleted
}

// mirrorState is what the loop knows of a ring's mirrors.
type mirrorState struct {
	noted    uint64 // the ring's change count at the last checkpoint
	unsynced bool   // records have come since the last sync
	syncAt   time.Time
	lostAt   time.Time // records up to this time may not be in a mirror
}

// exposes reports whether a batch has records that a crash could lose.
func (m *mirrorState) exposes(b *batch) bool { return b.records != nil && !b.oldest.After(m.lostAt) }

func (q *queue) mirrorsUsed() int64 {
	used, _ := q.ring.DiskUsed()
	return used
}

// needsSync reports whether a record has been in the ring for too long to go unsynced.
// With a healthy backend none is, and the mirror is never synced.
func (q *queue) needsSync() bool {
	e, m := q.engine, &q.mirrors
	if e.set.Durability != Crash || !m.unsynced {
		return false
	}
	if !e.shutdown.stopping && !e.due(m.syncAt) {
		return false
	}
	_, b := q.oldestInRing()
	if b == nil {
		m.unsynced = false
		return false
	}
	m.syncAt = b.oldest.Add(syncAge)
	return e.shutdown.stopping || e.due(m.syncAt)
}

func (e *Engine) keep() {
	k := &e.keeper
	if !e.durable() || k.busy {
		return
	}
	check := k.check && !e.shutdown.stopping
	wanted := check
	for _, q := range e.queues {
		unnoted := q.ring.Changes() != q.mirrors.noted
		wanted = q.needsSync() || unnoted && (k.urgent || e.shutdown.stopping || e.due(k.noteAt)) || wanted
	}
	if wanted {
		e.start(e.keeperJob(check))
	}
}

// keeperJob writes a checkpoint, syncs the mirrors that need it, and if asked, checks the files.
func (e *Engine) keeperJob(check bool) job {
	k := &e.keeper
	k.busy, k.since, k.urgent, k.noteAt = true, e.now, false, e.now.Add(noteInterval)
	sync := make([]bool, len(e.queues))
	for i, q := range e.queues {
		q.mirrors.noted = q.ring.Changes()
		if sync[i] = q.needsSync(); sync[i] {
			q.mirrors.unsynced, q.mirrors.syncAt = false, e.now.Add(syncAge)
		}
	}
	room := e.set.MaxDiskSize - e.diskUsed()

	return func() func() {
		var trouble error
		var used, missing int64
		lost := make([]bool, len(e.queues))
		for i, q := range e.queues {
			trouble = cmp.Or(trouble, q.ring.Checkpoint())
			if sync[i] {
				err := q.ring.Sync()
				trouble, lost[i] = cmp.Or(trouble, err), err != nil
			}
		}
		if check {
			trouble = cmp.Or(trouble, k.lock.Renew())
		}
		secured := k.lock.Held()
		for i, q := range e.queues {
			if check {
				before := q.mirrorsUsed()
				if !secured {
					room = -e.set.MaxDiskSize // notice lost mirrors, but create none
				}
				deleted, err := q.ring.Repair(room)
				trouble, lost[i] = cmp.Or(trouble, err), lost[i] || deleted
				room -= q.mirrorsUsed() - before
			}
			u, m := q.ring.DiskUsed()
			used, missing = used+u, missing+m
		}

		return func() {
			e.disk.roomChanged = e.disk.roomChanged || secured != k.secured || used+missing < e.disk.mirrors+e.disk.missing
			k.busy, k.secured, e.disk.mirrors, e.disk.missing = false, secured, used, missing
			k.check = k.check && !check
			if trouble != nil {
				e.noteDiskTrouble(trouble)
			}
			for i, q := range e.queues {
				if lost[i] {
					q.mirrors.lostAt = e.now
					q.touchLanes()
				}
			}
		}
	}
}
