package lane

import (
	"time"

	"github.com/otelcarrier/carrier/internal/reply"
)

// Use is what a lane has of the things that lanes share.
type Use struct {
	Senders int   // in flight, or kept for a request that is being prepared
	Memory  int64 // bodies outside the ring
	Disk    int64 // with what the running job may add
}

// Use returns what the lane has now.
func (l *Lane) Use() Use {
	use := Use{Senders: l.senders(), Disk: l.log.usage.Disk + l.log.reserved}
	for _, b := range l.begun {
		use.Memory += batchOverhead + int64(len(b.raw))
		if b.entry != nil {
			use.Memory += int64(len(b.body))
		}
	}
	return use
}

func (l *Lane) senders() int {
	if l.reserved {
		return l.window.Sending() + 1
	}
	return l.window.Sending()
}

// Trouble is why a lane's data is not getting through. It is zero once data has passed.
type Trouble struct {
	Last    reply.Outcome
	Since   time.Time
	Paused  bool // the backend is taken to be down
	Resumes time.Time
}

// Trouble returns the lane's trouble.
func (l *Lane) Trouble() (t Trouble) {
	t.Last, t.Since, t.Resumes = l.window.Trouble()
	t.Paused = l.window.Failing()
	return t
}

// NextAttempt returns when the lane's pause, or else the first backoff of one of its requests, ends. It is zero without either.
func (l *Lane) NextAttempt(now time.Time) time.Time { return l.window.WakeAt(now) }

// LogFailing reports whether the lane waits to try its log again, because reading it or saving its cursor has failed.
func (l *Lane) LogFailing(now time.Time) bool {
	return l.log.readAt.After(now) || l.log.flushAt.After(now)
}

// Deferred reports whether the lane holds data that its tenant's main lane has set aside.
func (l *Lane) Deferred() bool { return l.named && l.folder == l.tenant.DeferredFolder() }

// Sending returns the number of the lane's requests in flight.
func (l *Lane) Sending() int { return l.window.Sending() }

// Proven reports whether the backend has taken data of the lane, and is not failing now.
func (l *Lane) Proven() bool { return l.window.Proven() }

// Lagging reports whether new data would go to the log.
func (l *Lane) Lagging() bool { return l.window.Failing() || l.log.items() > 0 }

// Empty reports whether the lane has no items.
func (l *Lane) Empty() bool { return len(l.held) == 0 && l.log.items() == 0 }

// Finished reports whether the lane is empty, and its log needs no further job.
func (l *Lane) Finished() bool {
	return l.Empty() && l.log.job == nil && !l.log.unflushed && len(l.log.acks) == 0
}

// UsedAt returns when the lane last took an item in, or gave one its fate.
func (l *Lane) UsedAt() time.Time { return l.account.usedAt }

// RingBytes returns the size of the lane's records.
func (l *Lane) RingBytes() int64 { return l.account.ring.Bytes }

// OldestInRing returns when the oldest record that takes up ring space was accepted, or zero.
func (l *Lane) OldestInRing() time.Time {
	if b := l.firstInRing(); b != nil {
		return b.oldest
	}
	return time.Time{}
}

func (l *Lane) firstInRing() *Batch {
	for _, b := range l.held {
		if b.records != nil {
			return b
		}
	}
	return nil
}

// Stats is a snapshot of a lane.
type Stats struct {
	Totals
	Ring, Log Tier
	Oldest    time.Time // when the oldest queued item was accepted; zero if there is none
}

// Stats returns a snapshot.
func (l *Lane) Stats() Stats {
	s := Stats{Totals: l.account.Totals, Ring: l.account.ring, Oldest: l.OldestInRing()}
	s.add(l.account.inherited)
	if items := l.log.items(); items > 0 {
		s.Log = Tier{items, l.log.usage.Bytes}
	}
	for _, b := range l.begun {
		if b.guest == nil {
			s.Oldest = Earlier(s.Oldest, b.oldest)
		}
	}
	return s
}

// Add adds another lane's figures.
func (s *Stats) Add(other Stats) {
	s.add(other.Totals)
	s.Ring.add(other.Ring.Items, other.Ring.Bytes)
	s.Log.add(other.Log.Items, other.Log.Bytes)
	s.Oldest = Earlier(s.Oldest, other.Oldest)
}
