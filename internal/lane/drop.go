package lane

import (
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Overwrite gives up the ring space of the oldest batch, which BlocksRing. It never waits for a sender, which has the body.
func (l *Lane) Overwrite() {
	b := l.firstInRing()
	b.overwritten = true
	l.releaseRecords(b)
}

// Evict has the log's oldest segment deleted.
func (l *Lane) Evict() { l.log.evict = true }

// Retire has all that the lane holds made dead letters, unless more data comes.
func (l *Lane) Retire(reason string) { l.retiring = reason }

// Retiring reports whether Retire is in force.
func (l *Lane) Retiring() bool { return l.retiring != "" }

// Choice picks batches.
type Choice func(logstore.Meta) bool

// Purge has the chosen batches dropped, wherever they are. Later records begin a new batch, so that a Choice can spare them.
func (l *Lane) Purge(chosen Choice) {
	l.purge = either(l.purge, chosen)
	if b := l.filling(); b != nil {
		b.stage = full
	}
}

func either(a, b Choice) Choice {
	if a == nil {
		return b
	}
	return func(m logstore.Meta) bool { return a(m) || b(m) }
}

// Purging reports whether a Purge is yet to be carried out in full.
func (l *Lane) Purging() bool {
	purged := func(b *Batch) bool { return b.purged }
	return l.purge != nil || l.log.purge != nil || slices.ContainsFunc(l.held, purged) || slices.ContainsFunc(l.begun, purged)
}

// beginPurge marks the chosen batches that the lane has in hand, and leaves the rest to the next job on
// the log. It waits for a moment when no batch is on its way between the two.
func (l *Lane) beginPurge() {
	if l.purge == nil || l.log.job != nil {
		return
	}
	for _, b := range slices.Concat(l.held, l.begun) {
		meta := b.meta
		meta.Oldest, meta.Newest = b.oldest.UnixNano(), b.newest.UnixNano() // they are set only by the seal
		if (b.guest == nil || b.deferred()) && l.purge(meta) {
			b.purged, b.stage = true, max(b.stage, full)
		}
	}
	if l.rules.Durable {
		l.log.purge = either(l.log.purge, l.purge)
	}
	l.purge = nil
}

// expiresAt goes by a batch's newest item, so that nothing is dropped before its time. It returns zero for never.
func (l *Lane) expiresAt(b *Batch) time.Time {
	if l.rules.MaxAge == 0 || b.guest != nil {
		return time.Time{}
	}
	return b.newest.Add(l.rules.MaxAge)
}

func (l *Lane) overwritten(b *Batch) bool {
	return b.overwritten || b.entry != nil && l.log.evicted(*b.entry)
}

// doom returns why a batch must be dropped, if it must. A guest is handed back, so its reason is never counted.
func (l *Lane) doom(b *Batch) (_ DropReason, doomed bool) {
	switch {
	case l.overwritten(b):
		return Overwritten, true
	case b.purged:
		return Purged, true
	case b.damage != "":
		return Damaged, true
	case b.deferred():
		// The lane that it comes from would wait for ever on a full disk, which only that lane may be able to empty.
		return Expired, !l.CanSpill()
	case b.guest != nil:
		return Expired, b.guest.Withdrawn || l.turnsCallersAway()
	}
	return Expired, l.come(l.expiresAt(b))
}

// come reports whether a time has come. Zero never does.
func (l *Lane) come(t time.Time) bool { return !t.IsZero() && !t.After(l.env.Now) }

// turnsCallersAway reports whether callers that must not wait have nowhere to put their data. When a pause
// has ended and nothing is in flight, a caller's data is needed to find out whether the backend is back.
func (l *Lane) turnsCallersAway() bool {
	t := l.Trouble()
	return !l.rules.CallersWait && t.Paused && !l.CanSpill() && (t.Resumes.After(l.env.Now) || l.window.Sending() > 0)
}

// dropDoomed leaves an item that a job has until that job ends, so that the item is counted once, and rightly.
func (l *Lane) dropDoomed() {
	var doomed []*Batch
	for b := range l.batches {
		if _, ok := l.doom(b); ok && b.stage != sealing {
			doomed = append(doomed, b)
		}
	}
	for _, b := range doomed {
		reason, _ := l.doom(b)
		for _, r := range l.takeIdle(b) {
			l.drop(b, r, reason, b.damage)
		}
	}
}

// takeIdle returns the unsettled items of a batch that no job has, and takes them from wherever they wait.
func (l *Lane) takeIdle(b *Batch) []otlpwire.Range {
	if b.stage != begun {
		return []otlpwire.Range{b.items()}
	}
	idle := l.window.Drop(b)
	l.leaving = slices.DeleteFunc(l.leaving, func(r *Request) bool {
		r.pieces = slices.DeleteFunc(r.pieces, func(p delivery.Piece[*Batch]) bool {
			taken := !r.started && p.Batch == b
			if taken {
				idle = append(idle, p.Range)
			}
			return taken
		})
		return len(r.pieces) == 0
	})
	return idle
}
