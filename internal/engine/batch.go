package engine

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/ringqueue"
)

// stage is how far a batch has come.
type stage uint8

const (
	filling stage = iota
	full
	sealing
	sealed
	begun // its items are in the lane's window
)

// batch is a run of one lane's items. It is either held, with its body in memory and
// as a rule its records in the ring, or stored, as one or more entries of the log.
type batch struct {
	stage          stage
	items, rawSize int
	unsettled      int
	oldest, newest time.Time

	// While it is held.
	records  []ringqueue.Record
	body     []byte // in the wire codec
	sealedAt time.Time
	caller   *caller
	settled  []otlpwire.Range // for the log to know, should it be spilled
	evicted  bool             // its ring space is gone; an attempt under way is its last

	stored []logstore.Entry
}

func (b *batch) whole() otlpwire.Range { return otlpwire.Range{Hi: b.items} }

// entries yields the stored parts of a range, each with its own range in the batch.
func (b *batch) entries(r otlpwire.Range) iter.Seq2[logstore.Entry, otlpwire.Range] {
	return func(yield func(logstore.Entry, otlpwire.Range) bool) {
		at := 0
		for _, entry := range b.stored {
			start, shift := at, entry.Lo-at
			at += entry.Hi - entry.Lo
			part := otlpwire.Range{Lo: max(r.Lo, start), Hi: min(r.Hi, at)}
			entry.Lo, entry.Hi = part.Lo+shift, part.Hi+shift
			if part.Lo < part.Hi && !yield(entry, part) {
				return
			}
		}
	}
}

// fate adds items to the total of what became of them. A nil fate hands them back to their caller.
type fate func(t *Totals, items int64)

func deadLettered(t *Totals, items int64) { t.DeadLettered += items }

func (r DropReason) fate(t *Totals, items int64) { t.Dropped[r] += items }

// settle ends the queue's duty for items of a batch.
func (l *lane) settle(b *batch, r otlpwire.Range, f fate) {
	items := int64(r.Hi - r.Lo)
	b.unsettled -= int(items)
	l.usedAt = l.engine.now
	l.touch()
	switch {
	case b.stored != nil:
		l.log.taken -= items
		for entry := range b.entries(r) {
			l.log.acks = append(l.log.acks, entry)
		}
	case b.caller == nil:
		l.ring.Items -= items
	case f != nil:
		l.count(func(t *Totals) { t.Accepted += items })
	default:
		b.caller.fail(l)
	}
	if f != nil {
		l.count(func(t *Totals) { f(t, items) })
	}
	if b.stored == nil {
		if b.settled = append(b.settled, r); b.unsettled == 0 {
			l.letGo(b)
		}
	}
}

// drop settles items as lost. Items whose caller still waits are not lost: it gets an error.
func (l *lane) drop(b *batch, r otlpwire.Range, reason DropReason, detail string) {
	if b.caller != nil {
		l.settle(b, r, nil)
		return
	}
	l.queue.noteLoss(reason.String(), detail)
	l.settle(b, r, reason.fate)
}

// letGo ends the holding of a batch that is settled or stored.
func (l *lane) letGo(b *batch) {
	l.releaseRecords(b)
	i := slices.Index(l.held, b)
	l.held = slices.Delete(l.held, i, i+1)
	if b.caller != nil {
		b.caller.reply(nil)
	}
	b.body, b.caller = nil, nil
}

func (l *lane) releaseRecords(b *batch) {
	if b.records != nil {
		l.queue.ring.Release(b.records...)
		l.ring.Bytes -= int64(b.rawSize)
		b.records = nil
	}
}

// reply answers the caller, unless it has been.
func (c *caller) reply(err error) {
	if !c.answered {
		c.answered = true
		c.answer <- err
	}
}

func (c *caller) fail(l *lane) {
	if l.engine.shutdown.begun() {
		c.reply(ErrClosed)
		return
	}
	c.reply(fmt.Errorf("%w: neither the backend nor the log took the request, and the ring could not: %s", ErrFull, c.cause.Error()))
}
