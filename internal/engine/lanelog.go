package engine

import (
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// The most headers that a lane reads ahead: enough to merge small batches, or when
// nothing is getting through, enough to probe with.
const (
	readAhead        = 256
	failingReadAhead = 16
)

// laneLog is the loop's view of a lane's log.
type laneLog struct {
	store *logstore.Log // nil until it is needed
	busy  bool          // a job has it
	since time.Time

	usage logstore.Usage // as of the last job
	disk  int64          // that, plus what the running job may add
	ahead [2][]logstore.Entry
	taken int64 // unsettled items that the store has handed out, those ahead included

	// For the next job.
	acks      []logstore.Entry
	unflushed bool

	evicting bool
	evicted  uint64 // segments up to this number are gone
	noRoom   bool   // a spill needs space that is not being made

	// After a failure, when to try again.
	readAt, writeAt, flushAt time.Time
}

func (g *laneLog) items() int64 {
	return g.usage.Items[logstore.Unread] + g.usage.Items[logstore.Aside] + g.taken
}

func (g *laneLog) waiting(pile logstore.Pile) bool {
	return len(g.ahead[pile]) > 0 || g.usage.Items[pile] > 0
}

func (g *laneLog) hasEvicted(entry logstore.Entry) bool { return entry.Segment() <= g.evicted }

func (g *laneLog) atRest() bool { return !g.busy && !g.unflushed && len(g.acks) == 0 }

// logStalled reports whether the lane's job, or the lack of a worker for one, has lasted too long.
func (l *lane) logStalled() bool {
	if l.log.busy {
		return l.due(l.log.since.Add(diskPatience))
	}
	return !l.queue.free(diskWorker) && l.due(l.engine.disk.progressAt.Add(diskPatience))
}

func (l *lane) logReadable() bool { return l.due(l.log.readAt) && !l.logStalled() }

func (l *lane) logWritable() bool {
	if !l.engine.keeper.secured {
		l.want(diskRoom)
		return false
	}
	return l.due(l.log.writeAt) && !l.logStalled()
}

// canSpill reports whether an overdue batch will leave the ring without the backend's help.
func (l *lane) canSpill() bool { return l.engine.durable() && !l.log.noRoom && l.logWritable() }

func (l *lane) failRead(err error) {
	l.log.readAt = l.engine.now.Add(diskRetry)
	l.engine.noteDiskTrouble(err)
}

func (l *lane) measureLog() {
	if l.log.store != nil {
		l.log.usage = l.log.store.Usage()
	}
	l.engine.disk.resize(&l.log.disk, l.log.usage.Disk)
}

// logJob is all that a lane wants from its log at one time. The second half is the result.
type logJob struct {
	store   *logstore.Log
	acks    []logstore.Entry
	evict   bool
	read    [2]Tier // by pile: the most entries, and about the most raw bytes
	batches []*batch
	append  []logstore.Batch

	evicted                               uint64
	evictedItems                          int64
	entries                               [2][]logstore.Entry
	damage                                []*format.Damage
	appended                              []logstore.Entry
	evictErr, readErr, writeErr, flushErr error
}

// tendLog starts a job on the lane's log, if it is free and there is anything to do.
func (l *lane) tendLog() {
	e, g := l.engine, &l.log
	if g.busy {
		return
	}
	l.setAside()
	batches, cost := l.spillable()
	read := [2]Tier{l.wantsRead(logstore.Unread), l.wantsRead(logstore.Aside)}
	// Acknowledgements gather until they match the replays in flight, which a crash would repeat anyway.
	// Shutdown may end before those do.
	gathered := len(g.acks) > 0 && (len(g.acks) >= l.replaying || e.shutdown.stopping)
	flush := gathered || g.unflushed && l.due(g.flushAt)
	evict := e.disk.victim == l
	if len(batches) == 0 && read == [2]Tier{} && !flush && !evict || !l.has(diskWorker) {
		return
	}
	j := &logJob{store: g.store, acks: g.acks, evict: evict, read: read, batches: batches}
	for _, b := range batches {
		j.append = append(j.append, logstore.Batch{Meta: l.meta(b), Body: b.body})
	}
	g.busy, g.since, g.evicting, g.acks = true, e.now, evict, nil
	e.disk.resize(&g.disk, g.disk+cost)
	e.disk.jobs++
	e.disk.progressAt = e.now
	dir := queuedir.LaneDir(e.set.Directory, l.queue.signal, l.folder)
	e.start(func() func() {
		j.run(e, dir)
		return func() { l.finishLogJob(j) }
	})
}

// setAside puts refused scouts back in the log, so that any number of them cost no memory.
func (l *lane) setAside() {
	aside := false
	l.window.SetAside(func(w work) bool {
		if w.Batch.stored == nil || l.engine.disk.victim == l {
			return false
		}
		for entry := range w.Batch.entries(w.Range) {
			l.log.store.SetAside(entry) // sweep has cut what was evicted
		}
		l.log.taken -= int64(w.Items())
		aside = true
		return true
	})
	if aside {
		l.measureLog()
	}
}

// wantsRead tops up the entries read ahead once half of them are used.
func (l *lane) wantsRead(pile logstore.Pile) Tier {
	e, g := l.engine, &l.log
	if g.usage.Items[pile] == 0 || e.shutdown.stopping || !l.due(g.readAt) {
		return Tier{}
	}
	most := Tier{readAhead, 4 * int64(e.set.Senders) * int64(l.queue.batchSize)}
	if l.window.Failing() || pile == logstore.Aside {
		most.Items = failingReadAhead
	}
	var have Tier
	for _, entry := range g.ahead[pile] {
		have.Items, have.Bytes = have.Items+1, have.Bytes+int64(entry.RawSize)
	}
	if have.Items > most.Items/2 || have.Bytes > most.Bytes/2 {
		return Tier{}
	}
	return Tier{most.Items - have.Items, most.Bytes - have.Bytes}
}

// run reads before it appends, so that no new entry is handed out before the loop
// has said whether it still holds that batch.
func (j *logJob) run(e *Engine, dir string) {
	if j.store == nil {
		if j.store, j.writeErr = logstore.Open(&e.logFS, dir, e.segmentSize()); j.writeErr != nil {
			return
		}
	}
	for _, entry := range j.acks {
		j.store.Ack(entry)
	}
	if j.evict {
		j.evicted, j.evictedItems, j.evictErr = j.store.Evict()
	}
	for pile := range j.read {
		j.readErr = cmp.Or(j.readErr, j.readPile(logstore.Pile(pile)))
	}
	if len(j.append) > 0 {
		for i, b := range j.append {
			j.append[i] = e.compact(b)
		}
		j.appended, j.writeErr = j.store.Append(j.append)
	}
	j.flushErr = j.store.Flush()
}

func (j *logJob) readPile(pile logstore.Pile) error {
	for left := j.read[pile]; left.Items > 0 && left.Bytes > 0; left.Items-- {
		entry, err := j.store.Next(pile)
		if damage, ok := errors.AsType[*format.Damage](err); ok {
			j.damage = append(j.damage, damage)
			continue
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		j.entries[pile] = append(j.entries[pile], entry)
		left.Bytes -= int64(entry.RawSize)
	}
	return nil
}

func (l *lane) finishLogJob(j *logJob) {
	e, g := l.engine, &l.log
	e.disk.jobs--
	e.disk.progressAt = e.now
	g.store, g.busy = j.store, false
	l.touch()

	if j.evict {
		l.finishEviction(j)
	}
	for _, damage := range j.damage {
		l.queue.noteLoss(Damaged.String(), damage.Error())
		l.count(func(t *Totals) { t.Dropped[Damaged] += int64(damage.Items) })
	}
	for pile, entries := range j.entries {
		for _, entry := range entries {
			if !l.named {
				l.name(queuedir.Tenant(entry.Key))
			}
			if entry.Key == string(l.tenant) {
				entry.Key = string(l.tenant) // one copy serves all
			}
			g.ahead[pile] = append(g.ahead[pile], entry)
			g.taken += int64(entry.Hi - entry.Lo)
		}
	}
	l.prefetch(j.entries[logstore.Unread])
	for i, entry := range j.appended {
		l.spilled(j.batches[i], entry)
	}
	l.measureLog()

	if j.readErr != nil {
		l.failRead(j.readErr)
	}
	if j.writeErr != nil {
		l.failWrite(j.writeErr)
	}
	if g.unflushed = j.flushErr != nil; g.unflushed {
		g.flushAt = e.now.Add(diskRetry)
		e.noteDiskTrouble(j.flushErr)
	}
}
