package engine

import (
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Under FreshFirst, the backlog gets a turn after liveTurns live batches. While live data has
// come within liveTime, the backlog gets only as many senders as keep a request under liveDelay,
// so that live data never queues behind much of it at the backend.
const (
	liveTurns = 3
	liveTime  = 2 * time.Second
	liveDelay = 400 * time.Millisecond
)

// freshness is the state of FreshFirst.
type freshness struct {
	replaying     int // attempts under way for stored batches
	replaySenders int // how many there may be beside live data
	liveRun       int // held batches begun since the last stored one
	liveAt        time.Time
}

// replayed adjusts the backlog's senders to how long one of its requests took.
func (f *freshness) replayed(took time.Duration, senders int) {
	f.replaying--
	if took < liveDelay {
		f.replaySenders++
	} else {
		f.replaySenders /= 2
	}
	f.replaySenders = max(min(f.replaySenders, senders/2), 1)
}

type work = delivery.Work[*batch]

// Waiting implements delivery.Source.
func (l *lane) Waiting(pile delivery.Pile) bool {
	if pile == delivery.Aside {
		return l.replayable(logstore.Aside)
	}
	return l.replayable(logstore.Unread) || l.nextLive() != nil
}

// Take implements delivery.Source, and with it the lane's order.
func (l *lane) Take(pile delivery.Pile) (work, bool) {
	if pile == delivery.Aside {
		return l.takeStored(logstore.Aside)
	}
	live := l.nextLive()
	switch {
	case !l.replayable(logstore.Unread):
	case l.queue.order != FreshFirst:
		// A caller that the log cannot take is not kept waiting for a whole backlog, unless order forbids.
		if l.queue.order == Strict || live == nil || live.caller == nil {
			return l.takeStored(logstore.Unread)
		}
	case live == nil && l.replaying >= l.replaySenders && !l.due(l.liveAt.Add(liveTime)):
		return work{}, false
	case live == nil || l.liveRun >= liveTurns && l.replaying == 0:
		if w, ok := l.takeStored(logstore.Unread); ok {
			return w, true
		}
	}
	return l.takeLive(live)
}

// replayable reports whether a pile of the log has items that should be waited for.
// Only strict order waits for a disk that does not work.
func (l *lane) replayable(pile logstore.Pile) bool {
	return l.log.waiting(pile) && (l.queue.order == Strict || l.logReadable())
}

// nextLive returns the oldest held batch that was not begun, if it is due to be.
func (l *lane) nextLive() *batch {
	for _, b := range l.held {
		if b.stage == filling && !l.engine.shutdown.begun() && !l.due(b.oldest.Add(l.engine.set.FlushTimeout)) {
			return nil
		}
		if b.stage != begun {
			return b
		}
	}
	return nil
}

func (l *lane) takeLive(b *batch) (work, bool) {
	if b == nil {
		return work{}, false
	}
	if b.stage != sealed {
		b.stage = max(b.stage, full) // a sender is free for it
		return work{}, false
	}
	b.stage = begun
	l.liveRun++
	return work{Batch: b, Range: b.whole(), Size: b.rawSize}, true
}

// takeStored makes a batch of the pile's next entry, or of a run of small ones: one round trip
// for each would keep a slow link from ever catching up.
func (l *lane) takeStored(pile logstore.Pile) (work, bool) {
	e, ahead := l.engine, l.log.ahead[pile]
	if len(ahead) == 0 || !l.has(replayTurn) {
		return work{}, false
	}
	b := &batch{stage: begun, oldest: e.localTime(ahead[0].Oldest)}
	n, wireSize, limit := 0, 0, l.window.BatchSize()
	for _, entry := range ahead {
		share := func(size int) int { return int(int64(size) * int64(entry.Hi-entry.Lo) / int64(entry.Items)) }
		size := share(entry.RawSize)
		alone := size > limit/2 || !l.queue.signal.Divisible()
		if n > 0 && (alone || b.rawSize+size > limit) {
			break
		}
		n, b.rawSize, b.items = n+1, b.rawSize+size, b.items+entry.Hi-entry.Lo
		if wireSize += share(entry.BodySize); alone {
			break
		}
	}
	b.unsettled, b.stored = b.items, slices.Clone(ahead[:n])
	l.log.ahead[pile] = slices.Delete(ahead, 0, n)
	l.liveRun = 0

	if e.set.ReplayRate > 0 {
		if e.wire.Codec == otlpwire.None {
			wireSize = b.rawSize
		}
		e.replayAt = e.now.Add(time.Duration(int64(wireSize) * int64(time.Second) / e.set.ReplayRate))
	}
	return work{Batch: b, Range: b.whole(), Size: b.rawSize}, true
}
