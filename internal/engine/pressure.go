package engine

import "time"

// oldestInRing returns the batch that has been in the ring longest, and its lane, or nil.
func (q *queue) oldestInRing() (holder *lane, oldest *batch) {
	for _, l := range q.lanes {
		if b := l.firstInRing(); b != nil && (oldest == nil || b.oldest.Before(oldest.oldest)) {
			holder, oldest = l, b
		}
	}
	return holder, oldest
}

// gaugePressure marks the older half of a ring that is filling as in the way.
func (q *queue) gaugePressure() {
	before := q.pressed
	q.pressed = time.Time{}
	if q.ring.Fill() < 0.5 && !q.ring.Starved() {
		return
	}
	_, oldest := q.oldestInRing()
	if oldest == nil {
		return
	}
	q.pressed = oldest.oldest.Add(q.engine.now.Sub(oldest.oldest) / 2)
	for _, l := range q.lanes {
		if b := l.firstInRing(); b != nil && q.inTheWay(b) && (b.oldest.After(before) || b == oldest) {
			l.touch()
		}
	}
}

func (q *queue) inTheWay(b *batch) bool { return b.records != nil && !b.oldest.After(q.pressed) }

// relieve applies the policy when the queue is full: a caller waits for ring space, and the
// batch in its way is overdue and cannot be spilled.
func (q *queue) relieve() {
	e, jammed := q.engine, false
	for !jammed && q.ring.Starved() {
		if q.pressed.IsZero() {
			break // the caller came after gaugePressure, and has woken the loop again
		}
		l, b := q.oldestInRing()
		if b == nil || b.stage < sealed || !l.overdue(b) || l.canSpill() {
			break
		}
		if jammed = e.set.Policy != Overwrite; jammed {
			l.stuck.Store(true)
			break
		}
		// This never waits for a sender, which has a copy of its own.
		b.evicted = true
		l.releaseRecords(b)
		l.sweep()
		l.touch()
	}
	q.jam.set(jammed)
}
