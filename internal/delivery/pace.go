package delivery

import (
	"time"

	"github.com/cenkalti/backoff/v7"
)

// shortestInterval keeps retry intervals of zero from making a hot loop.
const shortestInterval = 10 * time.Millisecond

func nextInterval(b *backoff.ExponentialBackOff) time.Duration {
	return max(b.NextBackOff(), shortestInterval)
}

// concurrency is how many requests may be in flight. As in TCP, a failure sends it back to
// one; it then grows quickly to half of where it failed, and slowly from there.
type concurrency struct {
	limit, threshold, most int
	successes              int
}

func (c *concurrency) succeed() {
	if c.successes++; c.limit < c.threshold || c.successes >= c.limit {
		c.limit, c.successes = min(c.limit+1, c.most), 0
	}
}

func (c *concurrency) fail() {
	if c.limit > 1 {
		c.threshold = c.limit / 2
	}
	c.limit, c.successes = 1, 0
}

// A learned size doubles after this many successes or this long, so that a wrong or
// outdated lesson is soon undone, and a right one costs a rare refusal.
const (
	lessonRequests = 256
	lessonTime     = time.Minute
)

// sizeLimit is the size of request that the backend is known to take.
type sizeLimit struct {
	learned   int // 0 if there is no known limit
	since     time.Time
	successes int
}

func (s *sizeLimit) learn(size int, now time.Time) { *s = sizeLimit{learned: size, since: now} }

func (s *sizeLimit) succeed(now time.Time, batchSize int) {
	if s.successes++; s.learned > 0 && (s.successes >= lessonRequests || now.Sub(s.since) >= lessonTime) {
		s.learn(2*s.learned, now)
	}
	if s.learned >= batchSize {
		s.learned = 0
	}
}
