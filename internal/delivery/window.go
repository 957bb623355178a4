// Package delivery decides what a lane sends next, and what a reply means for it. It does no I/O
// and reads no clock. docs/guarantees.md states the policy for users.
//
// Merging clients' requests is an optimisation, and trouble undoes it. Unmerged, a lane sends what the
// stock exporter would, but keeps what that drops. Whatever more it tries comes out of a budget.
//
//	compose.go   which waiting data makes the next request, and what order forbids
//	failure.go   what becomes of a request that failed: repeat, halve, give up or defer
//	outage.go    when failures in a row call for scouts, and for a pause
//	scout.go     which items are tried to learn whether the backend or the data is at fault
//	pace.go      how large requests are, and how many are in flight
package delivery

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/config/configretry"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Settings describes a lane.
type Settings struct {
	Order      Order
	Senders    int
	Divisible  bool // requests can be merged and cut
	BatchSize  int
	BatchItems int // 0: no limit
	Timeout    time.Duration
	Retry      configretry.BackOffConfig
	// Thorough is for dead letters, which are expected to be refused: every refusal is searched to the single item.
	Thorough bool
}

// Piece is a run of items of one batch, which the window knows only as a B.
// A batch enters as one piece, and is cut only once Open has told its parts.
type Piece[B comparable] struct {
	Batch B
	otlpwire.Range
	Size           int   // before compression; an estimate for a share of a part
	Oldest, Newest int64 // when its batch's items were accepted, in Unix nanoseconds
	Recovered      bool  // it was accepted before this start, and may have been delivered then
	Vouched        bool  // later data passed when nothing else did, so a failure is its own
	Lone           bool  // its batch is one large request, compressed already

	Period otlpwire.Period // of its batch

	// Set by Open.
	Source       uint64
	Record, Part int // tell a batch's client requests and parts apart

	walked uint64 // the last walk that has tried it or passed it over
}

func (p Piece[B]) closed() bool { return p.Source == 0 }

func (p Piece[B]) slice(lo, hi int) Piece[B] {
	p.Size, p.Range = int(int64(p.Size)*int64(hi-lo)/int64(p.Len())), otlpwire.Range{Lo: lo, Hi: hi}
	return p
}

// Need is what a request lacks before it can be sent.
type Need uint8

// The needs.
const (
	Nothing Need = iota
	Parts        // of the batches of its pieces
	Sample       // of the next batch beyond the window, in place of the last sample
	Newest       // likewise, of the last item
)

// Request is pieces that travel together.
type Request[B comparable] struct {
	Pieces []Piece[B]
	Needs  Need
	// Scout marks one item that is sent to learn whether anything passes. Until then its owner keeps it.
	Scout bool
	// Size is what its attempt turned out to take before compression, for the caller of Finish to fill in.
	Size int
	history
	state     state
	started   uint64 // the tick of its latest attempt
	inFlight  int    // requests under way at that tick, itself included
	notBefore time.Time
}

type state uint8

const (
	unsent state = iota // its pieces count as never tried
	ready               // to be sent as it is
	sending
	failed  // not yet judged
	refused // searched as far as it will be: a dead letter, once other data passes
	waiting // likewise, but its error is retryable: it has a backoff of its own
)

func (r *Request[B]) size() (size int) {
	for _, p := range r.Pieces {
		size += p.Size
	}
	return size
}

// Supply is what the lane can offer beside the window.
type Supply[B comparable] struct {
	// Usable reports whether a batch may be sent now.
	Usable func(B) bool
	// Coming says that data is on its way into the window.
	Coming bool
	// More says that the lane can add a sample: a batch from beyond the window that is usable only while Scouting.
	More bool
}

// Window is the data that a lane is delivering, and all that it has learned of its backend.
type Window[B comparable] struct {
	set Settings
	// A source's data in tried is older than its data in fresh. Both are oldest first.
	tried   []*Request[B]
	fresh   []Piece[B]
	sending int
	scout   *Request[B] // in flight; nothing else begins or leaves meanwhile

	// Ticks count attempts, and so order their starts against replies.
	tick   uint64
	walk   uint64 // changes whenever the scouts' walk starts over
	passed uint64 // the latest start of an attempt that passed

	blame
	outage
	concurrency    concurrency
	limit          sizeLimit
	merging        merging
	selectiveUntil time.Time     // until then, a pause that the backend asks for holds only the request that it answers
	slowFor        time.Duration // the sum of the round trips since the last quick one
}

// New returns an empty window.
func New[B comparable](set Settings) *Window[B] {
	w := &Window[B]{
		set: set, concurrency: concurrency{limit: 1, threshold: set.Senders},
		limit: sizeLimit{size: set.BatchSize, most: set.BatchSize},
	}
	w.startOver()
	return w
}

// Add puts a batch behind all that the window holds.
func (w *Window[B]) Add(p Piece[B]) { w.fresh = append(w.fresh, p) }

// Open replaces a batch's one piece with its parts, which are in the order to send them in.
// Their Batch, times and flags are filled in, and they are narrowed to the items that the piece had.
func (w *Window[B]) Open(batch B, parts []Piece[B]) {
	w.rewrite(func(p Piece[B]) bool { return p.Batch == batch && p.closed() }, func(whole Piece[B]) (pieces []Piece[B]) {
		for _, part := range parts {
			if lo, hi := max(part.Lo, whole.Lo), min(part.Hi, whole.Hi); lo < hi {
				p := whole
				p.Range, p.Size, p.Source, p.Record, p.Part = part.Range, part.Size, part.Source, part.Record, part.Part
				pieces = append(pieces, p.slice(lo, hi))
			}
		}
		return pieces
	}, true)
}

// Drop removes what the window has of a batch, but for what is being sent, and returns it.
func (w *Window[B]) Drop(batch B) (dropped []otlpwire.Range) {
	if w.scout == nil || w.scout.Pieces[0].Batch != batch {
		w.rewrite(func(p Piece[B]) bool { return p.Batch == batch }, func(p Piece[B]) []Piece[B] {
			dropped = append(dropped, p.Range)
			return nil
		}, false)
	}
	return dropped
}

// pieces yields every piece with its request, oldest first. Fresh pieces have a request that is unsent.
func (w *Window[B]) pieces(yield func(*Request[B], *Piece[B]) bool) {
	for _, r := range append(slices.Clip(w.tried), &Request[B]{Pieces: w.fresh}) {
		for i := range r.Pieces {
			if !yield(r, &r.Pieces[i]) {
				return
			}
		}
	}
}

// rewrite replaces each matching piece, oldest first.
func (w *Window[B]) rewrite(match func(Piece[B]) bool, replace func(Piece[B]) []Piece[B], inFlightToo bool) {
	apply := func(pieces []Piece[B]) []Piece[B] {
		first := slices.IndexFunc(pieces, match)
		if first < 0 {
			return pieces
		}
		out := slices.Clone(pieces[:first])
		for _, p := range pieces[first:] {
			if match(p) {
				out = append(out, replace(p)...)
			} else {
				out = append(out, p)
			}
		}
		return out
	}
	w.tried = slices.DeleteFunc(w.tried, func(r *Request[B]) bool {
		if r.state != sending || inFlightToo {
			r.Pieces = apply(r.Pieces)
		}
		return len(r.Pieces) == 0
	})
	w.fresh = apply(w.fresh)
}

// Sending returns the number of attempts under way.
func (w *Window[B]) Sending() int { return w.sending }

// Proven reports whether the backend has taken data of the lane, and is not failing now.
func (w *Window[B]) Proven() bool { return w.passed > 0 && !w.Failing() }

// WakeAt returns when time alone may next change what Next returns, or zero if it cannot.
func (w *Window[B]) WakeAt(now time.Time) (at time.Time) {
	consider := func(t time.Time) {
		if t.After(now) && (at.IsZero() || t.Before(at)) {
			at = t
		}
	}
	consider(w.pausedUntil)
	for _, r := range w.tried {
		if !now.Before(w.pausedUntil) {
			consider(r.notBefore)
		}
		if r.state == waiting {
			consider(r.search.began.Add(w.patience(r)))
		}
	}
	return at
}

// Next returns the request to send now, or nil. The caller may meet its needs, Begin it, or pass it over.
// If there is none, hungry reports whether data that is added now could go at once.
func (w *Window[B]) Next(now time.Time, supply Supply[B]) (r *Request[B], hungry bool) {
	if now.Before(w.pausedUntil) || w.scout != nil {
		return nil, false
	}
	w.unmerge()
	for _, r := range w.tried {
		if r.state == failed { // Review has left it for lack of its parts
			if !slices.ContainsFunc(r.Pieces, func(p Piece[B]) bool { return !supply.Usable(p.Batch) }) {
				return &Request[B]{Pieces: r.Pieces, Needs: Parts}, false
			}
		}
	}
	if !w.Scouting() {
		if w.sending >= w.concurrency.limit {
			return nil, false
		}
		if r, hungry = w.choose(now, supply.Usable); !w.wantsWitness(now, r == nil && w.sending == 0 && !supply.Coming) {
			return r, hungry
		}
		w.streak = longStreak
	}
	return w.nextScout(now, supply), true
}

// Begin starts an attempt of the request that Next has just returned. Finish or Cancel ends it.
func (w *Window[B]) Begin(r *Request[B], now time.Time) {
	switch {
	case r.Scout:
		w.beginScout(r, now)
	case r.state == unsent:
		w.takeFresh(r.Pieces)
		w.tried = append(w.tried, r)
		w.earn(r.size(), now.Sub(time.Unix(0, r.Pieces[0].Newest)))
	case r.search != nil:
		w.spend(r)
	}
	w.tick++
	w.sending++
	r.state, r.started, r.inFlight = sending, w.tick, w.sending
}

// Cancel ends an attempt whose end says nothing about the backend.
func (w *Window[B]) Cancel(r *Request[B]) {
	w.sending--
	if r.state = ready; r.Scout {
		w.scout = nil
	} else if r.search != nil {
		r.search.busy = false
	}
}

// takeFresh removes pieces from fresh, which has each of them, in order, as a piece or the start of one.
func (w *Window[B]) takeFresh(pieces []Piece[B]) {
	kept, seen := w.fresh[:0], 0
	for ; len(pieces) > 0; seen++ {
		p := w.fresh[seen]
		if pieces[0].Batch == p.Batch && pieces[0].Lo == p.Lo {
			taken := pieces[0].Hi
			if pieces = pieces[1:]; taken == p.Hi {
				continue
			}
			p = p.slice(taken, p.Hi)
		}
		kept = append(kept, p)
	}
	// Moving the front up leaves the rest untouched, however long it is.
	gone := seen - len(kept)
	copy(w.fresh[gone:], kept)
	clear(w.fresh[:gone])
	w.fresh = w.fresh[gone:]
}

// unmerge hands the pieces of unsent requests back to fresh.
func (w *Window[B]) unmerge() {
	var pieces []Piece[B]
	w.tried = slices.DeleteFunc(w.tried, func(r *Request[B]) bool {
		if r.state == unsent {
			pieces = append(pieces, r.Pieces...)
		}
		return r.state == unsent
	})
	w.fresh = slices.Insert(w.fresh, 0, pieces...)
}
