package lane

import (
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/logstore"
)

const (
	// SpillAge is how long a sealed batch waits for the backend before it is spilled.
	SpillAge = time.Second
	// spillSize is about the most that one job writes, so that a slow disk is done within DiskPatience.
	spillSize = 8 << 20
)

func (l *Lane) inTheWay(b *Batch) bool { return b.records != nil && !b.oldest.After(l.env.InTheWay) }

// unmirrored reports whether a batch has records that a crash could lose.
func (l *Lane) unmirrored(b *Batch) bool {
	return b.records != nil && !b.oldest.After(l.env.Unmirrored)
}

// overdueAt returns when a sealed batch should leave the ring without waiting for the backend any longer, or zero for never.
func (l *Lane) overdueAt(b *Batch) time.Time {
	atOnce := b.sealedAt
	fresh := l.rules.Order == delivery.FreshFirst && b.guest == nil
	// The lane is failing, or the batch waits behind a backlog or beside one.
	lagging := l.window.Failing() || l.log.unread > 0 && b.stage != begun || fresh && l.log.items() > 0 && !b.sent
	switch {
	case b.abandoned():
		return time.Time{}
	case l.unmirrored(b) || b.deferred():
		return atOnce
	case l.env.Phase == Stopping:
		// The mirror keeps the rest, but knows nothing of batches that are delivered in part.
		if len(b.settled) == 0 {
			return time.Time{}
		}
		return atOnce
	case lagging && (!fresh || l.inTheWay(b)):
		return atOnce
	case l.inTheWay(b):
		return b.sealedAt.Add(l.rules.Grace)
	case lagging && !l.window.Failing():
		return time.Time{} // spilled, live data would wait behind the backlog that it is meant to pass
	}
	return b.sealedAt.Add(SpillAge)
}

// chooseSpill is spillable, but asks for the disk space that a spill lacks.
func (l *Lane) chooseSpill() (batches []*Batch, cost int64) {
	batches, cost = l.spillable()
	if len(batches) == 0 && cost > 0 {
		l.plan.Room = cost
		l.log.lackingSince = Earlier(l.log.lackingSince, l.env.Now)
		return nil, 0
	}
	if len(batches) > 0 || len(l.held) == 0 {
		l.log.lackingSince = time.Time{}
	}
	return batches, cost
}

// spillable returns the batches to spill now, and the disk space that they can take. They are the oldest that the
// lane holds, so that its log stays in order. If there is no room for the first, it returns only the space for that.
func (l *Lane) spillable() (batches []*Batch, cost int64) {
	overdue := 0
	for i := 0; i < len(l.held) && l.held[i].stage >= sealed; i++ {
		if l.come(l.overdueAt(l.held[i])) {
			overdue = i + 1
		}
	}
	if overdue == 0 || !l.writable() {
		return nil, 0
	}
	if l.log.usage.Disk == 0 {
		cost = logstore.Overhead
	}
	for _, b := range l.held[:overdue] {
		if b.abandoned() {
			continue
		}
		more := logstore.Batch{Meta: b.meta, Body: b.body}.Cost()
		if len(batches) > 0 && (cost >= spillSize || cost+more > l.env.Room) {
			break
		}
		cost += more
		if cost > l.env.Room {
			return nil, cost
		}
		batches = append(batches, b)
	}
	return batches, cost
}

// CanSpill reports whether an overdue batch will leave the ring without the backend's help.
func (l *Lane) CanSpill() bool {
	lacksRoom := !l.log.lackingSince.IsZero() && l.come(l.log.lackingSince.Add(l.rules.RoomPatience))
	return l.writable() && !lacksRoom
}

// BlocksRing reports whether the lane's oldest batch in the ring is overdue, and only the backend can take it away.
func (l *Lane) BlocksRing() bool {
	b := l.firstInRing()
	return b != nil && b.stage >= sealed && l.come(l.overdueAt(b)) && !l.CanSpill()
}

// spilled moves a batch from the ring's care to the log's. It may have been begun, or even
// settled, while it was written. If not, it is forgotten, and the log will offer it again.
func (l *Lane) spilled(b *Batch, entry logstore.Entry) {
	if b.unsettled > 0 {
		l.countSpilled(b)
		l.releaseBatch(b)
	}
	if b.stage == begun || b.unsettled == 0 {
		l.log.take = append(l.log.take, entry)
		l.log.unread -= int64(entry.Items)
		l.log.taken += int64(b.unsettled)
		b.entry, b.overwritten = &entry, false
		l.log.deliveries += len(b.settled)
		for _, r := range b.settled {
			l.log.acks = append(l.log.acks, narrow(entry, r))
		}
	}
}
