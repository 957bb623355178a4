package delivery

import (
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/collector/config/configretry"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Settings describes a lane.
type Settings struct {
	Senders   int
	Strict    bool // one request at a time, in order
	Divisible bool
	BatchSize int
	Retry     configretry.BackOffConfig
}

// Pile is where work comes from.
type Pile uint8

// The piles.
const (
	Untried Pile = iota
	Aside        // refused scouts
)

// Source supplies a window with work, in order.
type Source[B comparable] interface {
	// Waiting reports whether the pile has work that is due, even if it is not at hand yet.
	Waiting(Pile) bool
	// Take returns the pile's next work if it is at hand.
	Take(Pile) (Work[B], bool)
}

// Window is the delivery state of one lane.
type Window[B comparable] struct {
	set     Settings
	pieces  []*Piece[B] // oldest first; what is set aside belongs before the scouts
	sending int

	// Ticks count attempts, and so order their starts against replies.
	tick       uint64
	witness    uint64 // the latest start of an attempt that got through
	failedAt   uint64 // the latest pause, or refusal of data that had nothing against it
	overtookAt uint64 // when a scout got past data that is still refused; 0 if none has

	down        bool // the lane was paused, and nothing sent since got through
	throttled   bool // the backend said for how long
	pausedUntil time.Time

	round         round
	pauses, rests backoff.ExponentialBackOff // for a backend that is down; between rounds
	concurrency   concurrency
	size          sizeLimit
}

// New returns an empty window.
func New[B comparable](set Settings) *Window[B] {
	if set.Strict {
		set.Senders = 1
	}
	intervals := backoff.ExponentialBackOff{
		InitialInterval: set.Retry.InitialInterval, RandomizationFactor: set.Retry.RandomizationFactor,
		Multiplier: set.Retry.Multiplier, MaxInterval: set.Retry.MaxInterval,
	}
	return &Window[B]{
		set:  set,
		tick: 1, witness: 1, // the backend is taken to work until it fails
		concurrency: concurrency{limit: set.Senders, threshold: set.Senders, most: set.Senders},
		pauses:      intervals, rests: intervals,
	}
}

// Pieces returns the pieces in order. The slice is valid until the window changes.
func (w *Window[B]) Pieces() []*Piece[B] { return w.pieces }

// Sending returns the number of attempts under way.
func (w *Window[B]) Sending() int { return w.sending }

// Failing reports whether nothing of the lane is getting through: the backend is down,
// or a whole round has found no witness. Data that is known to be bad does not count.
func (w *Window[B]) Failing() bool {
	return w.down || !w.flowing() && (w.round.number > 0 || !w.searching())
}

// flowing reports whether data has got through since the lane last failed.
func (w *Window[B]) flowing() bool { return w.witness > w.failedAt }

// Throttled reports whether the lane fails only because the backend asked it to wait.
func (w *Window[B]) Throttled() bool { return w.down && w.throttled }

// BatchSize returns the size up to which new batches should be filled.
func (w *Window[B]) BatchSize() int {
	if w.size.learned > 0 {
		return min(w.size.learned, w.set.BatchSize)
	}
	return w.set.BatchSize
}

// WakeAt returns when time alone may next give Next something to return, or zero if it cannot.
func (w *Window[B]) WakeAt(now time.Time) (at time.Time) {
	if now.Before(w.pausedUntil) {
		return w.pausedUntil
	}
	consider := func(t time.Time) {
		if t.After(now) && (at.IsZero() || t.Before(at)) {
			at = t
		}
	}
	consider(w.round.next)
	for _, p := range w.pieces {
		consider(p.notBefore)
	}
	return at
}

// Next begins an attempt, or returns nil if none should begin now.
// The caller ends each with Finish or Return.
func (w *Window[B]) Next(now time.Time, source Source[B]) *Piece[B] {
	if now.Before(w.pausedUntil) || w.sending >= w.concurrency.limit || w.sending > 0 && !w.flowing() {
		return nil
	}
	p := w.choose(now, source)
	if p == nil {
		return nil
	}
	// The margin spares the pieces that estimates put just above the limit.
	for learned := w.size.learned; learned > 0 && p.Size > learned+learned/8 && w.divisible(p); {
		p, _ = w.halve(p)
	}
	w.tick++
	w.sending++
	p.sending, p.started = true, w.tick
	p.parked, p.witnessed = false, p.witnessed || w.hasWitness(p)
	return p
}

// Return ends an attempt that never reached the backend. The piece waits until the given time.
func (w *Window[B]) Return(p *Piece[B], notBefore time.Time) {
	w.sending--
	p.sending, p.notBefore = false, notBefore
}

// Cut takes items out of a piece that is not being sent.
func (w *Window[B]) Cut(p *Piece[B], r otlpwire.Range) {
	for _, part := range w.replace(p, otlpwire.Range{Lo: p.Lo, Hi: r.Lo}, otlpwire.Range{Lo: r.Hi, Hi: p.Hi}) {
		part.standing = p.standing
	}
}

// SetAside offers the refused scouts to put, in order, until it declines one. It forgets those taken.
func (w *Window[B]) SetAside(put func(Work[B]) bool) {
	for {
		p := w.first(func(p *Piece[B]) bool { return p.scout && p.parked })
		if p == nil || !put(p.Work) {
			return
		}
		w.replace(p)
	}
}
