package engine

import (
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// sweep drops what has been evicted or has expired, and reports whether there was any.
// An item that is being sent is left until the reply comes, so that it is counted once, and rightly.
func (l *lane) sweep() bool {
	if set := &l.engine.set; set.MaxAge == 0 && set.Policy != Overwrite {
		return false
	}
	for pile, ahead := range l.log.ahead {
		l.log.ahead[pile] = slices.DeleteFunc(ahead, func(entry logstore.Entry) bool {
			reason, doomed := l.doomedEntry(entry)
			if doomed {
				b := &batch{items: entry.Hi - entry.Lo, stored: []logstore.Entry{entry}}
				l.drop(b, b.whole(), reason, "")
			}
			return doomed
		})
	}
	return l.discard(func(b *batch, r otlpwire.Range) (otlpwire.Range, DropReason, bool) {
		for entry, part := range b.entries(r) {
			if reason, doomed := l.doomedEntry(entry); doomed {
				return part, reason, true
			}
		}
		if b.evicted {
			return r, Overwritten, true
		}
		return r, Expired, b.stored == nil && l.expired(b.newest)
	})
}

func (l *lane) doomedEntry(entry logstore.Entry) (DropReason, bool) {
	if l.log.hasEvicted(entry) {
		return Overwritten, true
	}
	return Expired, l.engine.set.MaxAge > 0 && l.expired(l.engine.localTime(entry.Newest))
}

// expired goes by a batch's newest item, so that nothing is dropped before its time.
func (l *lane) expired(newest time.Time) bool {
	return l.engine.set.MaxAge > 0 && l.due(newest.Add(l.engine.set.MaxAge))
}

// putsOffExpiry reports whether a record is so much younger than a batch that it must not join it.
func (l *lane) putsOffExpiry(b *batch, at time.Time) bool {
	return l.engine.set.MaxAge > 0 && at.Sub(b.oldest) > l.engine.set.MaxAge/16
}

// turnAwayCallers fails the callers whose batches have waited too long for the backend or the log.
func (l *lane) turnAwayCallers() {
	if !slices.ContainsFunc(l.held, func(b *batch) bool { return b.caller != nil }) {
		return
	}
	hopeless := l.engine.set.Policy != Blocking && l.window.Failing() && !l.canSpill()
	l.discard(func(b *batch, r otlpwire.Range) (otlpwire.Range, DropReason, bool) {
		return r, Expired, b.caller != nil && (hopeless || l.due(b.caller.deadline))
	})
}

// discard drops the items that choose picks, from the window and from the batches that have
// not reached it. Given items of a batch, choose returns the first run of them to drop.
func (l *lane) discard(choose func(*batch, otlpwire.Range) (otlpwire.Range, DropReason, bool)) (found bool) {
	for i := 0; i < len(l.window.Pieces()); i++ {
		p := l.window.Pieces()[i]
		if p.Sending() {
			continue
		}
		if r, reason, doomed := choose(p.Batch, p.Range); doomed {
			l.window.Cut(p, r)
			l.drop(p.Batch, r, reason, "")
			i, found = i-1, true
		}
	}
	for i := 0; i < len(l.held); i++ {
		b := l.held[i]
		if b.stage == sealing || b.stage == begun {
			continue
		}
		if _, reason, doomed := choose(b, b.whole()); doomed {
			l.drop(b, b.whole(), reason, "")
			i, found = i-1, true
		}
	}
	return found
}
