package lane

import (
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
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

// expiresAt goes by a batch's newest item, so that nothing is dropped before its time. It returns zero for never.
func (l *Lane) expiresAt(b *Batch) time.Time {
	if l.rules.MaxAge == 0 || b.guest != nil {
		return time.Time{}
	}
	return b.newest.Add(l.rules.MaxAge)
}

// doom returns why a batch must be dropped, if it must.
func (l *Lane) doom(b *Batch) (_ DropReason, doomed bool) {
	switch {
	case b.overwritten, b.entry != nil && b.entry.Segment() <= l.log.evictedThrough:
		return Overwritten, true
	case b.damage != "":
		return Damaged, true
	case b.guest != nil:
		return Expired, b.guest.Withdrawn
	}
	return Expired, l.come(l.expiresAt(b))
}

// come reports whether a time has come. Zero never does.
func (l *Lane) come(t time.Time) bool { return !t.IsZero() && !t.After(l.env.Now) }

func (l *Lane) dropDoomed() { l.discard(l.doom) }

// turnAwayCallers hands back the guests that neither the backend nor the log can take.
func (l *Lane) turnAwayCallers() {
	if !l.rules.CallersWait && l.window.Failing() && !l.CanSpill() {
		l.discard(func(b *Batch) (DropReason, bool) { return Expired, b.guest != nil && b.guest.Origin == Client })
	}
}

// discard drops the chosen batches. An item that a job has is left until that ends, so that it is counted once, and rightly.
func (l *Lane) discard(choose func(*Batch) (DropReason, bool)) {
	var chosen []*Batch
	for _, batches := range [...][]*Batch{l.begun, l.held} {
		for _, b := range batches {
			if _, ok := choose(b); ok && b.stage != sealing {
				chosen = append(chosen, b)
			}
		}
	}
	for _, b := range chosen {
		reason, _ := choose(b)
		if b == l.log.sample && !b.sent {
			l.putSampleBack() // it is dropped with the rest of its batch
		} else if b.stage != begun {
			l.drop(b, b.items(), reason, b.damage)
		}
		for _, r := range l.window.Drop(b) {
			l.drop(b, r, reason, b.damage)
		}
		l.leaving = slices.DeleteFunc(l.leaving, func(r *Request) bool {
			r.pieces = slices.DeleteFunc(r.pieces, func(p delivery.Piece[*Batch]) bool {
				doomed := !r.started && p.Batch == b
				if doomed {
					l.drop(b, p.Range, reason, b.damage)
				}
				return doomed
			})
			return len(r.pieces) == 0
		})
	}
}
