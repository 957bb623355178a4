package delivery

import (
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/otelcarrier/carrier/internal/reply"
)

const (
	// An item is searched no further after failing this often in a row, in requests of any size.
	// If a third of all replies are errors, that befalls one good item in 60,000.
	mostFailures = 10
	// A source is suspect after this many failures in a row, and its requests are not searched.
	mostStrikes = 16
	// A search that has had this many times its size refused is ended: its halves each repeat a large resource.
	mostRepeatsOfSize = 10
	mostSources       = 1 << 14 // that are remembered
	// The budget gains a share of the bytes of first attempts, up to some batches' or client requests' worth.
	// A repeat costs at least a share of a batch, or its whole client request, because it also takes a round trip.
	budgetShare                  = 4
	budgetBatches, budgetRecords = 4, 64
	lateAfter                    = time.Second
	leastCostShare               = 64
	// memory is how long bad data keeps the budget in force, and sources suspect.
	memory = 5 * time.Minute
	// Data with a retryable error is deferred after patience. That is shorter for one item, whose place
	// in the order is worth less than its source's delay, and shortest where there is no order to lose.
	patience, itemPatience, shortPatience = time.Minute, 10 * time.Second, 5 * time.Second
)

// history is what the halves of a request inherit from it.
type history struct {
	// Outcome is that of its latest failure.
	Outcome  reply.Outcome
	failures int
	failedAt uint64 // the tick of the latest
	half     bool
	search   *search // nil while it is merged
	backoff  backoff.ExponentialBackOff
	rested   bool // its search has ended
	retested bool // it was sent again after it had been refused, and other data had passed
}

// search is shared by the pieces of one client's request that has failed by itself.
type search struct {
	began   time.Time
	tick    uint64
	size    int
	busy    bool
	refused int // bytes, since a half last passed
}

// blame is what the lane knows of bad data.
type blame struct {
	badUntil  time.Time // until then, the budget is in force
	confirmed bool      // a request was refused both before and after other data passed
	spent     int       // of the budget
	credit    int       // in repeats; each first repeat that passes earns some
	sources   map[uint64]source
}

type source struct {
	strikes   int
	overtaken bool // later data has overtaken some of it that got a retryable error
}

func (b *blame) suspect(source uint64) bool { return b.sources[source].strikes >= mostStrikes }

// earn gives less for data that has had to wait, because searches would then hold the lane up further.
func (b *blame) earn(size int, waited time.Duration) {
	if waited > lateAfter {
		size /= budgetShare
	}
	b.spent = max(b.spent-size/budgetShare, 0)
}

func (b *blame) note(id uint64, s source) {
	switch {
	case s == source{}:
		delete(b.sources, id)
	case b.sources == nil || len(b.sources) >= mostSources:
		b.sources = map[uint64]source{id: s}
	default:
		b.sources[id] = s
	}
}

// Finish ends an attempt, which took the given time. If it was delivered, the window has forgotten its pieces.
func (w *Window[B]) Finish(r *Request[B], out reply.Outcome, took time.Duration, now time.Time) {
	w.Cancel(r)
	w.merging.note(out.Verdict, took)
	if s := r.search; s != nil {
		if s.refused += r.Size; out.Verdict == reply.Delivered {
			s.refused = 0
		}
	}
	switch {
	case out.Verdict == reply.Delivered:
		w.pass(r, took, now)
	case r.started <= w.pausedAt || out.Verdict == reply.Unreachable:
		// The failure says nothing about the request.
		if r.failures == 0 {
			r.state = unsent
		}
		w.noteFailure(r, out, now)
	default:
		if out.Verdict.Refusal() && !w.down { // the backend is not short of capacity
			w.pace(r, took)
		}
		if !w.ownFault(r, out.Verdict, now) {
			w.noteFailure(r, out, now)
		} else if out.RetryAfter > 0 {
			w.selectiveUntil = now.Add(patience)
		}
		r.state, r.Outcome, r.failedAt, r.notBefore = failed, out, w.tick, now.Add(out.RetryAfter)
		r.failures++
		w.sincePass++
	}
}

func (w *Window[B]) pass(r *Request[B], took time.Duration, now time.Time) {
	if r.Scout {
		w.vouch(r.Pieces[0], now)
		w.concurrency.limit = min(max(w.concurrency.limit, 2), w.set.Senders) // the failing data must not have the only sender
	} else {
		w.tried = slices.DeleteFunc(w.tried, func(other *Request[B]) bool { return other == r })
		if r.search != nil && r.Outcome.Verdict == reply.TooLarge && !w.limit.stated {
			w.limit.shrink(2*r.size(), true, now)
		}
		w.limit.pass(r.size(), !r.half, now)
		w.pace(r, took)
		if r.failures == 1 && !r.half {
			w.credit = min(w.credit+budgetShare, budgetRecords)
		}
		if r.Pieces[0].Vouched {
			w.vouchedAgainst = reply.Delivered // the run of bad data has ended
		}
		if w.slowFor += took; took < slowTrip {
			w.slowFor = 0
		}
	}
	for i := 0; i < len(r.Pieces) && len(w.sources) > 0; i++ {
		w.note(r.Pieces[i].Source, source{overtaken: w.sources[r.Pieces[i].Source].overtaken})
	}
	// An attempt that was under way when the lane paused says nothing about the backend since.
	if w.passed = max(w.passed, r.started); r.started > w.pausedAt {
		w.startOver()
	}
}

// ownFault reports whether a failure is known to come from the request's data, and so says nothing about the backend.
func (w *Window[B]) ownFault(r *Request[B], verdict reply.Verdict, now time.Time) bool {
	switch {
	case r.Scout:
		return false
	case w.set.Thorough && verdict.Refusal(), w.vouched(r, verdict):
		return true
	case r.search == nil:
		return !verdict.Refusal() && w.suspect(r.Pieces[0].Source)
	case verdict.Refusal() || !r.rested || !w.overdue(r, now):
		return w.passed > r.search.tick
	default:
		return w.passed > r.failedAt
	}
}

func (w *Window[B]) vouched(r *Request[B], verdict reply.Verdict) bool {
	return r.Pieces[0].Vouched && verdict == w.vouchedAgainst && w.sincePass < mostVouched
}

// overdue reports whether a request with a retryable error has held its place for long enough.
func (w *Window[B]) overdue(r *Request[B], now time.Time) bool {
	return w.sources[r.Pieces[0].Source].overtaken || now.Sub(r.search.began) >= w.patience(r)
}

func (w *Window[B]) patience(r *Request[B]) time.Duration {
	if len(r.Pieces) == 1 && r.Pieces[0].Len() == 1 {
		return min(itemPatience, w.lanePatience())
	}
	return w.lanePatience()
}

func (w *Window[B]) lanePatience() time.Duration {
	if w.set.Order.Ordered() {
		return patience
	}
	return shortPatience
}

// Review judges the requests that have failed, and returns those that leave the window undelivered. One whose
// Outcome is a refusal is a dead letter. Any other is overtaken: it stays queued, but out of the way.
func (w *Window[B]) Review(now time.Time, canDefer bool) (leaving []*Request[B]) {
	if !w.badUntil.IsZero() && now.After(w.badUntil) || len(w.tried) == 0 && w.badUntil.IsZero() {
		w.blame = blame{credit: w.credit}
	}
	for i := 0; i < len(w.tried) && w.scout == nil; i++ {
		r := w.tried[i]
		if r.state == failed && !slices.ContainsFunc(r.Pieces, Piece[B].closed) {
			w.judge(i, now)
		}
		// A half that is yet to be tried profits from what its sibling has shown.
		for r.state == ready && r.started == 0 && r.merged() && r.size() > w.limit.size+w.limit.size/2 {
			w.halve(i)
		}
		if r.state == ready && r.started == 0 && r.search != nil && w.exhausted(r) {
			w.rest(r, now)
		}
		if r.state != refused && r.state != waiting {
			continue
		}
		known := w.vouched(r, r.Outcome.Verdict) || w.set.Thorough
		switch id := r.Pieces[0].Source; {
		case r.state == waiting && canDefer && w.overdue(r, now) && (known || w.passed > r.failedAt):
			w.note(id, source{w.sources[id].strikes, true})
		case r.state == waiting || !known && w.passed <= r.search.tick:
			continue
		case !w.confirmed && !w.set.Thorough && !r.retested:
			// The first sign of bad data may have been a short outage. One more refusal settles that.
			if !slices.ContainsFunc(w.tried, func(other *Request[B]) bool { return other.retested }) {
				r.state, r.retested, r.started, r.notBefore = ready, true, w.tick, time.Time{}
			}
			continue
		case !known && w.passed <= r.failedAt:
			continue // an outage may have begun during the search
		default:
			w.confirmed = true
		}
		if w.badUntil = now.Add(memory); !w.suspect(r.Pieces[0].Source) {
			w.limit.hold(now)
		}
		leaving, w.tried = append(leaving, r), slices.Delete(w.tried, i, i+1)
		i--
	}
	return leaving
}

// judge decides what becomes of the ith request, which has just failed.
func (w *Window[B]) judge(i int, now time.Time) {
	r := w.tried[i]
	first, merged, tooLarge := r.Pieces[0], r.merged(), r.Outcome.Verdict == reply.TooLarge
	divisible := w.set.Divisible && (len(r.Pieces) > 1 || first.Len() > 1)
	if !merged && r.search == nil {
		r.search, r.backoff = &search{began: now, tick: r.failedAt, size: r.size()}, w.newBackOff()
	}
	if !merged && r.oneSource() {
		s := w.sources[first.Source]
		w.note(first.Source, source{max(s.strikes+1, r.failures), s.overtaken})
	}
	switch {
	case !merged && (r.retested || w.exhausted(r) || !divisible && (tooLarge || r.failures >= mostFailures)):
		w.rest(r, now)
		return
	case r.failures == 1 && !tooLarge || !divisible:
		r.state = ready // most errors pass at the first repeat
		return
	}
	if merged && (!r.half || r.size() > w.limit.proven) {
		w.limit.shrink(r.size(), false, now)
	}
	w.halve(i)
}

func (w *Window[B]) halve(i int) {
	r := w.tried[i]
	r.state, r.half, r.started = ready, true, 0
	second := *r
	r.Pieces, second.Pieces = r.halves()
	w.tried = slices.Insert(w.tried, i+1, &second)
}

func (r *Request[B]) oneSource() bool {
	return !slices.ContainsFunc(r.Pieces, func(p Piece[B]) bool { return p.Source != r.Pieces[0].Source })
}

// exhausted reports whether the search of a client's request must end. A suspect is always parted
// from other sources, and its halves that are already made each get a try.
func (w *Window[B]) exhausted(r *Request[B]) bool {
	switch {
	case w.set.Thorough:
		return false
	case r.search.refused >= mostRepeatsOfSize*r.search.size && r.oneSource() && w.sources[r.Pieces[0].Source].strikes > 0:
		return true
	case slices.ContainsFunc(r.Pieces, func(p Piece[B]) bool { return w.suspect(p.Source) }):
		return r.oneSource() && r.state == failed
	case w.alike > longStreak && !w.down:
		return r.state == failed // no search has found anything good
	case r.Outcome.Verdict == reply.TooLarge || w.free(r):
		return false
	}
	return w.spent >= min(budgetBatches*w.set.BatchSize, budgetRecords*r.search.size)
}

// free reports whether a repeat costs nothing: no bad data is known, or the backend has been failing at random.
// Credit for the latter goes to first repeats before it goes to halves.
func (w *Window[B]) free(r *Request[B]) bool {
	bad := !w.badUntil.IsZero() || slices.ContainsFunc(w.tried, func(other *Request[B]) bool { return other.state == refused })
	return !bad || w.credit > budgetRecords/4 || w.credit > 0 && r.failures == 1
}

func (w *Window[B]) spend(r *Request[B]) {
	if r.search.busy = true; w.free(r) {
		w.credit = max(w.credit-1, 0)
	} else {
		w.spent += max(r.size(), min(r.search.size, w.set.BatchSize/leastCostShare))
	}
}

// rest ends a request's search.
func (w *Window[B]) rest(r *Request[B], now time.Time) {
	if r.state = waiting; r.Outcome.Verdict.Refusal() {
		r.state = refused
	}
	wait := nextInterval(&r.backoff)
	if left := r.search.began.Add(w.patience(r)).Sub(now); left > 0 {
		wait = min(wait, left)
	}
	r.rested, r.notBefore = true, now.Add(max(wait, r.Outcome.RetryAfter))
}
