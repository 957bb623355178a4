package engine

import (
	"cmp"
	"time"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

const (
	// A letter that the disk does not take within letterPatience, or that finds
	// maxLetters waiting, is dropped: it must not hold up the ring or the log.
	// Under DrainOnly nothing is behind it, so its items stay queued instead.
	letterPatience = 10 * time.Second
	maxLetters     = 256
)

// deadLetters is the log of what the backend refuses for good. Its items stay queued until it has them.
type deadLetters struct {
	store   *logstore.Log // the job's, while there is one
	disk    int64
	evicted int64
	waiting []*letter
	busy    bool
	writeAt time.Time
}

type letter struct {
	logstore.Batch
	lane     *lane
	batch    *batch
	items    otlpwire.Range
	deadline time.Time
}

func (d *deadLetters) open(e *Engine) (err error) {
	if d.store, err = logstore.Open(e.set.FS, queuedir.DeadLetterDir(e.set.Directory), e.segmentSize()/10); err == nil {
		d.disk = d.store.Usage().Disk
	}
	return err
}

func (d *deadLetters) add(l *lane, a *attempt) {
	e, p, reason := l.engine, a.piece, a.outcome.Reason
	if !e.durable() || len(d.waiting) >= maxLetters {
		if !e.set.DrainOnly {
			l.drop(p.Batch, p.Range, Refused, reason)
		}
		return
	}
	meta := l.meta(p.Batch)
	meta.Items, meta.RawSize, meta.Note = p.Items(), a.rawSize, reason[:min(len(reason), logstore.MaxText)]
	if a.replay {
		meta.Oldest, meta.Newest = a.parts[0].Oldest, a.parts[len(a.parts)-1].Newest
	}
	d.waiting = append(d.waiting, &letter{logstore.Batch{Meta: meta, Body: a.body}, l, p.Batch, p.Range, e.now.Add(letterPatience)})
}

// write starts a job for the waiting letters that fit the dead letters' share of the disk.
func (d *deadLetters) write(e *Engine) {
	room := min(e.set.MaxDiskSize/10, e.set.MaxDiskSize-e.disk.missing-e.diskUsed()+d.disk)
	// A queue that is over a lowered limit must still be able to get past a bad batch.
	room = max(room, min(e.set.MaxDiskSize/100, e.disk.logs-e.logCapacity()))
	for !e.set.DrainOnly && len(d.waiting) > 0 && (d.waiting[0].Cost()+logstore.Overhead > room || e.due(d.waiting[0].deadline)) {
		t := d.waiting[0]
		d.waiting = d.waiting[1:]
		t.lane.drop(t.batch, t.items, Refused, t.Note)
	}
	if len(d.waiting) == 0 || d.busy || !e.keeper.secured || !e.due(d.writeAt) {
		return
	}
	n, cost := 0, int64(logstore.Overhead)
	for ; n < len(d.waiting) && cost+d.waiting[n].Cost() <= room; n++ {
		cost += d.waiting[n].Cost()
	}
	letters := d.waiting[:n:n]
	d.waiting, d.busy, d.disk = d.waiting[n:], true, max(d.disk, min(d.disk+cost, room))

	e.start(func() func() {
		written, evicted, err := d.append(e, letters, room-cost)
		disk := d.store.Usage().Disk
		return func() {
			d.busy, d.disk, d.evicted = false, disk, d.evicted+evicted
			e.disk.roomChanged = true
			for _, t := range letters[:written] {
				t.lane.queue.noteLoss("dead-lettered", t.Note)
				t.lane.settle(t.batch, t.items, deadLettered)
			}
			d.waiting = append(letters[written:], d.waiting...)
			if err != nil {
				d.writeAt = e.now.Add(diskRetry)
				e.noteDiskTrouble(err)
			}
		}
	})
}

// abandon counts the items of waiting letters that overwrite has left with no copy for the next start.
func (d *deadLetters) abandon() {
	for _, t := range d.waiting {
		if t.batch.evicted {
			t.lane.drop(t.batch, t.items, Overwritten, "")
		}
		for entry, part := range t.batch.entries(t.items) {
			if t.lane.log.hasEvicted(entry) {
				t.lane.drop(t.batch, part, Overwritten, "")
			}
		}
	}
}

// append evicts the oldest letters until at most keep bytes are left, and then writes new ones.
func (d *deadLetters) append(e *Engine, letters []*letter, keep int64) (written int, evicted int64, err error) {
	for more := true; more && d.store.Usage().Disk > keep+logstore.Overhead; {
		segment, items, err := d.store.Evict()
		if err != nil {
			return 0, evicted, err
		}
		more, evicted = segment != 0, evicted+items
	}
	batches := make([]logstore.Batch, len(letters))
	for i, t := range letters {
		batches[i] = e.compact(t.Batch)
	}
	entries, err := d.store.Append(batches)
	return len(entries), evicted, cmp.Or(err, d.store.Flush())
}
