package delivery

import (
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/otelcarrier/carrier/internal/reply"
)

func (w *Window[B]) newBackOff() backoff.ExponentialBackOff {
	r := &w.set.Retry
	return backoff.ExponentialBackOff{
		InitialInterval: r.InitialInterval, RandomizationFactor: r.RandomizationFactor, Multiplier: r.Multiplier, MaxInterval: r.MaxInterval,
	}
}

// nextInterval keeps retry intervals of zero from making a hot loop.
func nextInterval(b *backoff.ExponentialBackOff) time.Duration {
	return max(b.NextBackOff(), 10*time.Millisecond)
}

// concurrency is how many requests may be in flight. As in TCP, it starts at one, and a failure sends
// it back there. It then grows quickly to half of where it failed, and slowly from there.
type concurrency struct{ limit, threshold, passes int }

// pace lets the concurrency grow after a reply. If that was slow, the link may be thin, and
// full requests are kept so few that they would share it and still end well within the timeout.
func (w *Window[B]) pace(r *Request[B], took time.Duration) {
	c := &w.concurrency
	if c.passes++; c.limit < c.threshold || c.passes >= c.limit {
		c.limit, c.passes = min(c.limit+1, w.set.Senders), 0
	}
	if timeout := w.set.Timeout; timeout > 0 && took > timeout/32 {
		rate := float64(r.inFlight*r.size()) / took.Seconds()
		c.limit = max(min(c.limit, int(0.7*rate*timeout.Seconds())/max(w.limit.size, r.size())), 1)
	}
}

func (c *concurrency) fail() {
	if c.limit > 1 {
		c.threshold = c.limit / 2
	}
	c.limit, c.passes = 1, 0
}

const (
	// A backend that answers within quickTrip is near. When it is slow after that, the cause is likely its own
	// work or a lack of CPU here, and merging mends neither. Only slow trips that add up to nearFor disprove it.
	quickTrip, nearFor = 3 * time.Millisecond, 30 * time.Second
	// Without a quick trip so far, slow ones must add up to distantAfter.
	distantAfter = 2 * time.Second
	// throttleMemory is the requests that must pass before a backend is no longer thought to limit their rate.
	throttleMemory = 64
)

// merging is what says that a backend would take more data in fewer requests.
type merging struct {
	slow      time.Duration // the sum of the round trips since the last quick one, less nearFor if there was one
	throttled int
}

func (m *merging) note(verdict reply.Verdict, took time.Duration) {
	switch verdict {
	case reply.Unavailable:
		m.throttled = throttleMemory
	case reply.Delivered:
		m.throttled = max(m.throttled-1, 0)
		if m.slow += took; took < quickTrip {
			m.slow = -nearFor
		}
	default:
	}
}

func (m *merging) pays() bool { return m.throttled > 0 || m.slow >= distantAfter }

// The size limit stays at what has passed for limitHold after a request seemed too large, so that a real
// limit is seldom probed, and for badDataHold after bad data, because merging would only spread the next.
const (
	limitHold   = 10 * time.Second
	badDataHold = 2 * time.Second
)

// sizeLimit is the size up to which clients' requests are merged.
type sizeLimit struct {
	size, most int
	proven     int  // the largest size that has passed lately
	stated     bool // the backend said that size was the cause, so a client's request is cut too
	holdUntil  time.Time
}

func (s *sizeLimit) shrink(failed int, stated bool, now time.Time) {
	if s.holdUntil = (time.Time{}); failed > s.proven || stated {
		s.holdUntil = now.Add(limitHold)
	}
	s.size, s.proven, s.stated = max(min(s.size, failed/2), 1), min(s.proven, failed-failed/10), s.stated || stated
}

func (s *sizeLimit) hold(now time.Time) {
	if s.proven = min(s.proven, s.size); s.holdUntil.Before(now.Add(badDataHold)) {
		s.holdUntil = now.Add(badDataHold)
	}
}

// pass grows the limit by about 15% for a request that was never halved.
func (s *sizeLimit) pass(size int, whole bool, now time.Time) {
	s.proven = max(s.proven, size)
	most := s.most
	if now.Before(s.holdUntil) {
		most = min(most, max(s.proven, s.size))
	}
	if whole {
		s.size = min(max(s.size+s.size/7+1, size), most)
	}
	s.stated = s.stated && s.size < s.most
}
