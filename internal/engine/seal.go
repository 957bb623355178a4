package engine

import "github.com/otelcarrier/carrier/internal/ringqueue"

// add puts a record in the batch that is filling.
func (l *lane) add(r ringqueue.Record) {
	size, items, at := r.Len(), r.Items(), l.engine.localTime(r.Time())
	limit := l.window.BatchSize()
	b := l.filling()
	if b != nil && (b.rawSize+size > limit || l.putsOffExpiry(b, at)) {
		b.stage, b = full, nil
	}
	if b == nil {
		b = &batch{oldest: at, newest: at}
		l.held = append(l.held, b)
	}
	b.records = append(b.records, r)
	b.rawSize += size
	b.items += items
	b.unsettled += items
	if at.After(b.newest) {
		b.newest = at
	} else if at.Before(b.oldest) {
		b.oldest = at
	}
	if b.rawSize >= limit-limit/16 || !l.queue.signal.Divisible() {
		b.stage = full
	}
	l.ring.Items += int64(items)
	l.ring.Bytes += int64(size)
	l.totals.Accepted += int64(items)
	l.queue.totals.Accepted += int64(items)
	l.liveAt = l.engine.now
}

// addUnmirrored puts a caller's own batch behind all that the lane holds.
func (l *lane) addUnmirrored(b *batch) {
	if last := l.filling(); last != nil {
		last.stage = full
	}
	l.held = append(l.held, b)
	l.touch()
}

func (l *lane) filling() *batch {
	if n := len(l.held); n > 0 && l.held[n-1].stage == filling {
		return l.held[n-1]
	}
	return nil
}

// seal compresses the full batches, straight out of the ring. One that is still filling
// waits for a free sender (see Take), unless its ring space is needed: the longer a
// slow link makes it wait, the larger it grows.
func (l *lane) seal() {
	e := l.engine
	if b := l.filling(); b != nil && (l.queue.inTheWay(b) || l.queue.mirrors.exposes(b)) {
		b.stage = full
	}
	for _, b := range l.held {
		if b.stage != full {
			continue
		}
		if e.shutdown.stopping || !l.has(sealer) {
			return
		}
		b.stage = sealing
		e.sealing++
		records, compression := b.records, e.wire
		compression.Backlog = e.durable() && l.lagging()
		e.start(func() func() {
			payloads := make([][]byte, len(records))
			for i, r := range records {
				payloads[i] = r.Payload()
			}
			body := compression.Compress(l.queue.signal, payloads...)
			return func() {
				e.sealing--
				b.stage, b.body, b.sealedAt = sealed, body, e.now
				l.touch()
			}
		})
	}
}
