package delivery

import (
	"cmp"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/otelcarrier/carrier/internal/reply"
)

// When requests keep failing, either the backend is down or the data at the front is bad. To tell which, the lane
// sends a round of scouts (scout.go). If none passes, it pauses, and forgets what the failures said about the data.

const (
	// longStreak is the refusals in a row that send scouts out. A retryable error counts for half
	// of that, and a timeout for all of it.
	longStreak = 20
	// After a crash, a backend may refuse every repeat. mostRepeats of those are not yet an outage.
	mostRepeats = 1024
	// loneBackoff caps the pause while there is too little data to tell an outage from a bad request.
	loneBackoff = 5 * time.Second
)

// outage is what the lane knows of its backend since data last passed.
type outage struct {
	streak      int
	sincePass   int       // all failures, those that the data is blamed for too
	since       time.Time // of the first failure
	last        reply.Outcome
	alike       int // failures in a row of the last one's kind
	overtakeAt  time.Time
	alikeSince  time.Time
	down        bool
	pausedUntil time.Time
	pausedAt    uint64 // a tick
	stillDown   bool   // an attempt has failed since the pause
	pauses      backoff.ExponentialBackOff
	goodLimit   sizeLimit // as it was before the failures

	scouting
	vouchedAgainst reply.Verdict
}

func (w *Window[B]) startOver() {
	w.walk++
	w.outage = outage{pausedAt: w.pausedAt, pauses: w.newBackOff(), goodLimit: w.limit, vouchedAgainst: w.vouchedAgainst}
}

// Failing reports whether the lane has paused, and nothing has passed since.
func (w *Window[B]) Failing() bool { return w.down }

// Trouble returns the latest failure, when the failures began, and when the lane resumes. All are zero once data has passed.
func (w *Window[B]) Trouble() (last reply.Outcome, since, resumes time.Time) {
	return w.last, w.since, w.pausedUntil
}

// Resume ends the lane's pause and every request's own backoff.
func (w *Window[B]) Resume() {
	w.pausedUntil, w.pauses = time.Time{}, w.newBackOff()
	for _, r := range w.tried {
		r.notBefore = time.Time{}
	}
}

// noteFailure counts a failure that may be the backend's.
func (w *Window[B]) noteFailure(r *Request[B], out reply.Outcome, now time.Time) {
	if r.started <= w.pausedAt {
		return
	}
	if w.since.IsZero() {
		w.since = now
	}
	if kind(out.Verdict) != kind(w.last.Verdict) {
		if w.down && out.Verdict.Refusal() { // the backend is up again, whatever it says
			w.down, w.streak, w.pauses = false, 0, w.newBackOff()
		}
		w.alike, w.alikeSince, w.overtakeAt, w.round = 0, now, now.Add(w.lanePatience()), 0
	}
	w.last, w.alike, w.stillDown = out, w.alike+1, true
	switch verdict := out.Verdict; {
	case verdict == reply.Unreachable:
		w.endRound(now)
	case w.down || r.rested && !verdict.Refusal():
		w.streak = longStreak
	case verdict == reply.TimedOut:
		w.streak, w.concurrency.limit = longStreak, max(w.concurrency.limit/2, 1)
	case out.RetryAfter > 0 && r.failures == 0: // it will be repeated when the backend wants it
	case !verdict.Refusal():
		w.streak += longStreak / 2
	case verdict != reply.Invalid || !r.Pieces[0].Recovered:
		w.streak++
	}
	// A scout that may overtake follows the oldest item at once, or the backend could recover in between.
	if out.RetryAfter == 0 || r.Scout && w.set.Order != FreshFirst && w.mayOvertake(now) {
		return
	}
	if !w.down && r.failures > 0 {
		w.selectiveUntil = now.Add(patience) // it has waited as it was told, and other data has passed
	}
	if w.down {
		w.pause(now.Add(max(out.RetryAfter, nextInterval(&w.pauses))))
	} else if now.After(w.selectiveUntil) {
		w.pause(now.Add(out.RetryAfter)) // a backend that was taking data a moment ago knows best
	}
}

// kind groups the verdicts that a round treats alike.
func kind(v reply.Verdict) reply.Verdict {
	switch {
	case v.Refusal():
		return reply.Failed
	case v == reply.TimedOut:
		return reply.Unavailable
	}
	return v
}

func (w *Window[B]) pause(until time.Time) {
	w.down, w.stillDown, w.pausedUntil, w.pausedAt = true, false, until, w.tick
	w.concurrency.fail()
}

// endRound pauses the lane, and undoes what the failures caused, since they said nothing about the data.
func (w *Window[B]) endRound(now time.Time) {
	wait := nextInterval(&w.pauses)
	if w.scouts >= mostScouts { // the scouts are still on their way through the backlog
		wait = min(wait, restPerRound*now.Sub(w.roundBegan))
	}
	if w.last.Verdict != reply.Unreachable && w.lone() {
		wait = min(wait, loneBackoff)
	}
	if w.stillDown && !now.Before(w.overtakeAt) {
		w.overtakeAt = now.Add(now.Sub(w.alikeSince))
	}
	w.pause(now.Add(max(wait, w.last.RetryAfter)))
	w.streak, w.scouts, w.spent, w.round, w.limit = 0, 0, 0, w.round+1, w.goodLimit
	for _, r := range w.tried {
		if r.state != sending && r.state != waiting {
			r.state = unsent
		}
	}
	for id, s := range w.sources {
		w.note(id, source{overtaken: s.overtaken})
	}
}

// lone reports whether the window holds only one client's request.
func (w *Window[B]) lone() bool {
	var first *Piece[B]
	for _, p := range w.pieces {
		if first = cmp.Or(first, p); gap(*first, *p) == betweenRecords {
			return false
		}
	}
	return true
}

// wantsWitness reports whether refused requests have waited long enough for other data to pass, or are too many.
func (w *Window[B]) wantsWitness(now time.Time, idle bool) bool {
	count := 0
	for _, r := range w.tried {
		if r.state == refused {
			if count++; count >= mostRepeats || idle && !now.Before(r.notBefore) {
				return true
			}
		}
	}
	return false
}
