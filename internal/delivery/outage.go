package delivery

import (
	"cmp"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/otelcarrier/carrier/internal/reply"
)

// When requests keep failing, either the backend is down or the data at the front is bad. To tell which,
// the lane sends scouts: single items, first the oldest and then ever later ones. If one passes, it vouches
// for the backend against all that came before it. If none does, the lane pauses, and forgets the failures.

const (
	// longStreak is the refusals in a row that send scouts out. A retryable error counts for half
	// of that, and a timeout for all of it.
	longStreak = 20
	// After a crash, a backend may refuse every repeat. mostRepeats of those are not yet an outage.
	mostRepeats = 1024
	// mostScouts bounds a round.
	mostScouts = 1024
	// loneBackoff caps the pause while there is too little data to tell an outage from a bad request.
	loneBackoff = 5 * time.Second
)

// outage is what the lane knows of its backend since data last passed.
type outage struct {
	streak      int
	since       time.Time // of the first failure
	last        reply.Outcome
	alike       int // failures in a row of the last one's kind
	overtakeAt  time.Time
	alikeSince  time.Time
	down        bool
	pausedUntil time.Time
	pausedAt    uint64 // a tick
	pauses      backoff.ExponentialBackOff
	goodLimit   sizeLimit // as it was before the failures

	scouts, round  int
	cursor         int  // the next scout's place in the window, in items
	sawAll         bool // scouts have been through all that was queued
	vouchedAgainst reply.Verdict
}

func (w *Window[B]) startOver() {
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
		w.alike, w.alikeSince, w.overtakeAt, w.round, w.sawAll = 0, now, now.Add(patience), 0, false
	}
	w.last, w.alike = out, w.alike+1
	switch verdict := out.Verdict; {
	case verdict == reply.Unreachable:
		w.endRound(now)
	case w.down:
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
	if out.RetryAfter == 0 || r.Scout && w.set.Order.Ordered() && w.mayOvertake(now) {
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
	w.down, w.pausedUntil, w.pausedAt = true, until, w.tick
	w.concurrency.fail()
}

// endRound pauses the lane, and undoes what the failures caused, since they said nothing about the data.
func (w *Window[B]) endRound(now time.Time) {
	wait := nextInterval(&w.pauses)
	if w.sawAll && w.lone() {
		wait = min(wait, loneBackoff)
	}
	if !now.Before(w.overtakeAt) {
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
		w.note(id, source{deferred: s.deferred})
	}
}

// lone reports whether the window holds only one client's request.
func (w *Window[B]) lone() bool {
	pieces := slices.Clone(w.fresh)
	for _, r := range w.tried {
		pieces = append(pieces, r.Pieces...)
	}
	return !slices.ContainsFunc(pieces, func(p Piece[B]) bool { return gap(pieces[0], p) == betweenRecords })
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

// mayOvertake reports whether a scout may break the lane's order. Random errors must never get that far. A retryable
// error is nearly always an outage, which could end just before the scout: so that is risked ever more seldom.
func (w *Window[B]) mayOvertake(now time.Time) bool {
	return w.last.Verdict.Refusal() && w.alike >= mostFailures || w.alike > 0 && !now.Before(w.overtakeAt) ||
		slices.ContainsFunc(w.tried, func(r *Request[B]) bool {
			return r.state == refused || r.state == waiting && !w.down && w.overdue(r, now)
		})
}

// reach returns how many scouts follow the first in this round. Refusals may come from a long run of bad data,
// so their rounds double. Once the scouts have seen all, only the newest data can tell anything new.
func (w *Window[B]) reach(now time.Time) int {
	patient := w.set.Order.Ordered() && now.Sub(w.alikeSince) < patience
	if w.sawAll || w.round > 0 && (patient || !w.last.Verdict.Refusal()) {
		return 1
	}
	return min(3<<min(w.round, 16), mostScouts)
}

// nextScout returns the round's next scout, or ends the round. The first never breaks the order of client requests.
func (w *Window[B]) nextScout(now time.Time, supply Supply[B]) *Request[B] {
	overtake := !w.set.Order.Ordered() || w.mayOvertake(now)
	if item := 0; w.scouts == 0 {
		if overtake {
			item = w.round // the first item may be the bad one
		}
		if r := w.scoutAt(0, false, item, supply.Usable); r != nil {
			return r
		}
		w.scouts++
	}
	if reach := w.reach(now); w.scouts <= reach {
		if overtake && w.set.Order.Ordered() && w.sending > 0 {
			return nil // it might fly beside its source's request
		}
		switch r := w.scoutAt(w.cursor, overtake, 0, supply.Usable); {
		case r != nil:
			return r
		case !supply.More:
			w.sawAll = w.sawAll || overtake || w.lone()
		case !overtake:
		case supply.Sample != nil:
			return &Request[B]{Pieces: []Piece[B]{*supply.Sample}, Scout: true}
		case w.last.Verdict.Refusal() && w.sawAll, !w.set.Order.Ordered() && w.scouts == reach && w.round%2 == 1:
			return &Request[B]{Needs: Newest}
		default:
			return &Request[B]{Needs: Sample}
		}
	}
	w.endRound(now)
	return nil
}

// scoutAt returns a scout of an item of the first piece that may go, at or after a place in the window, or nil. Pieces of
// sources that have been failing are the last resort of a round's first scout.
func (w *Window[B]) scoutAt(place int, overtake bool, item int, usable func(B) bool) (lastResort *Request[B]) {
	held, at := holds[B]{order: w.set.Order}, 0
	for _, r := range append(slices.Clip(w.tried), &Request[B]{Pieces: w.fresh}) {
		for _, p := range r.Pieces {
			switch at += p.Len(); {
			case r.state == sending || at <= place || !usable(p.Batch) || !overtake && held.all:
			case p.closed() && lastResort == nil:
				return &Request[B]{Pieces: []Piece[B]{p}, Needs: Parts}
			case p.closed():
				return lastResort
			case overtake || !held.blocks(p):
				// The strides grow, up to about a batch.
				next := max(at, min(4*place, place+w.set.BatchSize*p.Len()/max(p.Size, 1)))
				lo := p.Lo + item%p.Len()
				scout := &Request[B]{Pieces: []Piece[B]{p.slice(lo, lo+1)}, Scout: true, cursor: next}
				if w.scouts > 0 || w.sources[p.Source].strikes == 0 && r.state < refused {
					return scout
				}
				lastResort = cmp.Or(lastResort, scout)
			}
			if w.keepsItsPlace(r) {
				held.add(p)
			}
		}
	}
	return lastResort
}

func (w *Window[B]) beginScout(r *Request[B]) {
	w.scout, w.scouts, w.cursor = r, w.scouts+1, max(w.cursor, r.cursor)
}

// vouch removes a delivered scout from the window, and marks all that came before it.
func (w *Window[B]) vouch(scout Piece[B]) {
	holdsIt := func(p Piece[B]) bool { return p.Batch == scout.Batch && p.Lo <= scout.Lo && scout.Lo < p.Hi }
	before := w.scouts > 1
	if before {
		w.vouchedAgainst = w.last.Verdict
	}
	w.rewrite(func(p Piece[B]) bool { return before || holdsIt(p) }, func(p Piece[B]) []Piece[B] {
		if !holdsIt(p) {
			p.Vouched = true
			return []Piece[B]{p}
		}
		before = false
		return slices.DeleteFunc([]Piece[B]{p.slice(p.Lo, scout.Lo), p.slice(scout.Hi, p.Hi)}, func(p Piece[B]) bool { return p.Len() == 0 })
	}, false)
}
