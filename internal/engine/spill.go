package engine

import (
	"time"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

const (
	// spillAge is how long a sealed batch waits for the backend before it is spilled.
	spillAge = time.Second
	// While the ring is filling it waits only this long: enough for a healthy backend to work
	// off a burst, which would cost more to spill. Callers that must not wait get the shorter.
	blockingGrace = 500 * time.Millisecond
	shortGrace    = 100 * time.Millisecond
	// spillSize is about the most that one job writes, so that a slow disk is done within diskPatience.
	spillSize = 8 << 20
)

// overdue reports whether a sealed batch should leave the ring without waiting for the backend any longer.
func (l *lane) overdue(b *batch) bool {
	e, q := l.engine, l.queue
	lagging := l.window.Failing() || l.hasBacklog() && b.stage != begun
	switch {
	case q.mirrors.exposes(b):
		return true
	case e.shutdown.stopping:
		// The mirror keeps the rest, but knows nothing of batches that are delivered in part.
		return len(b.settled) > 0
	case lagging && (q.order != FreshFirst || b.caller != nil):
		return true
	case !q.inTheWay(b):
		// Spilled, live data would wait behind the backlog that it is meant to pass.
		passing := lagging && !l.window.Failing()
		return !passing && l.due(b.sealedAt.Add(spillAge))
	case lagging:
		return true
	case e.set.Policy == Blocking:
		return l.due(b.sealedAt.Add(min(blockingGrace, e.set.BlockTimeout/2)))
	default:
		return l.due(b.sealedAt.Add(min(shortGrace, e.set.BlockTimeout/2)))
	}
}

// spillable returns the batches to spill now, and the disk space that they can take.
// They are the oldest that the lane holds, so that its log stays in order.
func (l *lane) spillable() (batches []*batch, cost int64) {
	overdue := 0
	for i, b := range l.held {
		if b.stage < sealed {
			break
		}
		if !b.evicted && l.overdue(b) {
			overdue = i + 1
		}
	}
	l.log.noRoom = false
	if overdue == 0 || !l.logWritable() {
		return nil, 0
	}
	if l.log.usage.Disk == 0 {
		cost = logstore.Overhead
	}
	for _, b := range l.held[:overdue] {
		if cost >= spillSize {
			break
		}
		if b.evicted {
			continue
		}
		more := logstore.Batch{Meta: l.meta(b), Body: b.body}.Cost()
		if !l.fits(cost + more) {
			if len(batches) == 0 {
				l.want(diskRoom)
				l.log.noRoom = !l.engine.makeRoom(cost + more)
				return nil, 0
			}
			break
		}
		batches, cost = append(batches, b), cost+more
	}
	return batches, cost
}

// meta describes a held batch.
func (l *lane) meta(b *batch) logstore.Meta {
	return logstore.Meta{
		Key: string(l.tenant), Signal: uint8(l.queue.signal), Codec: uint8(l.engine.wire.Codec),
		Items: b.items, RawSize: b.rawSize, Oldest: b.oldest.UnixNano(), Newest: b.newest.UnixNano(),
	}
}

// compact compresses a batch that travels uncompressed, if that makes it smaller. Jobs call it.
func (e *Engine) compact(b logstore.Batch) logstore.Batch {
	if e.wire.Codec == otlpwire.None && e.stored.Codec != otlpwire.None {
		if body := e.stored.Compress(otlpwire.Signal(b.Signal), b.Body); len(body) < len(b.Body) {
			b.Body, b.Codec = body, uint8(e.stored.Codec)
		}
	}
	return b
}

// spilled moves a batch from the ring's care to the log's. It may have been begun, or even
// settled, while it was written; if not, it is forgotten, and the log will offer it again.
func (l *lane) spilled(b *batch, entry logstore.Entry) {
	if b.stage == begun || b.unsettled == 0 {
		l.log.store.Take(entry)
		l.log.taken += int64(b.unsettled)
		b.stored, b.evicted = []logstore.Entry{entry}, false
		for _, r := range b.settled {
			entry.Lo, entry.Hi = r.Lo, r.Hi
			l.log.acks = append(l.log.acks, entry)
		}
	}
	items := int64(b.unsettled)
	if items == 0 {
		return
	}
	l.queue.noteSpill()
	l.count(func(t *Totals) { t.Spilled += items })
	if b.caller != nil {
		l.count(func(t *Totals) { t.Accepted += items })
	} else {
		l.ring.Items -= items
	}
	l.letGo(b)
	l.engine.keeper.urgent = true
}
