package delivery

import (
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/collector/config/configretry"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

const (
	// windowSize is the number of idle pieces from which further batches are scouts.
	windowSize = 64
	// A round may park firstRound pieces, and each next one twice as many, up to longestRound.
	firstRound   = 8
	longestRound = 1024
	// improvisations is how often a round that has run out of data halves or repeats some.
	improvisations = 3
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
	set    Settings
	pieces []*Piece[B] // in the order that they were taken

	sending     int
	concurrency concurrency
	size        sizeLimit
	backoff     backoff.ExponentialBackOff

	// Ticks count attempts, and so order their starts against replies.
	tick    uint64
	witness uint64 // the latest start of an attempt that got through

	down        bool // the backend failed, and nothing sent since got through
	throttled   bool // it said when to come back
	pausedAt    uint64
	pausedUntil time.Time

	trusted     bool // the latest untried piece got through
	justRefused bool
	round       round
}

// round is the search for a witness.
type round struct {
	length     int
	credit     int // pieces that it may still park; 0 once it is over
	improvised int
	began      uint64
	next       time.Time
}

// New returns an empty window.
func New[B comparable](set Settings) *Window[B] {
	if set.Strict {
		set.Senders = 1
	}
	w := &Window[B]{
		set:         set,
		concurrency: concurrency{limit: set.Senders, threshold: set.Senders, most: set.Senders},
		backoff: backoff.ExponentialBackOff{
			InitialInterval: set.Retry.InitialInterval, RandomizationFactor: set.Retry.RandomizationFactor,
			Multiplier: set.Retry.Multiplier, MaxInterval: set.Retry.MaxInterval,
		},
		trusted: true,
		round:   round{length: firstRound, credit: firstRound},
	}
	w.backoff.Reset()
	return w
}

// Pieces returns the pieces in order. The slice is valid until the window changes.
func (w *Window[B]) Pieces() []*Piece[B] { return w.pieces }

// Sending returns the number of attempts under way.
func (w *Window[B]) Sending() int { return w.sending }

// Failing reports whether nothing of the lane is getting through.
func (w *Window[B]) Failing() bool {
	return w.down || !w.trusted && w.round.began > 0
}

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
	consider := func(t time.Time) {
		if t.After(now) && (at.IsZero() || t.Before(at)) {
			at = t
		}
	}
	consider(w.pausedUntil)
	consider(w.round.next)
	for _, p := range w.pieces {
		consider(p.notBefore)
	}
	return at
}

// Next begins an attempt, or returns nil if none should begin now.
// The caller ends each with Finish or Return.
func (w *Window[B]) Next(now time.Time, source Source[B]) *Piece[B] {
	limit := w.concurrency.limit
	if !w.trusted && w.firstStuck() != nil {
		limit = 1
	}
	if now.Before(w.pausedUntil) || w.sending >= limit {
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
	p.sending, p.postponed, p.started, p.witnessed = true, false, w.tick, w.hasWitness(p)
	return p
}

func (w *Window[B]) choose(now time.Time, source Source[B]) *Piece[B] {
	if !w.round.next.IsZero() && !now.Before(w.round.next) {
		length := min(2*w.round.length, longestRound)
		w.round = round{length: length, credit: length, began: w.tick}
		if p := w.firstStuck(); p != nil {
			return p
		}
	}
	searching := w.round.credit > 0
	if w.trusted && (w.justRefused || !searching) {
		if p := w.first(func(p *Piece[B]) bool { return p.refusedAt == 0 && !now.Before(p.notBefore) }); p != nil {
			return p
		}
		if source.Waiting(Untried) {
			return w.take(source, Untried)
		}
	}
	if !searching {
		return nil
	}

	aside := source.Waiting(Aside)
	for _, p := range w.pieces {
		switch {
		case p.sending || w.stuck(p) || p.scout && p.parked && aside:
		case !now.Before(p.notBefore):
			return p
		case p.postponed && w.set.Strict:
			return nil
		}
	}
	switch {
	case aside && !w.full():
		return w.take(source, Aside)
	case source.Waiting(Untried):
		return w.take(source, Untried)
	case w.sending > 0 || w.firstStuck() == nil:
		return nil
	}
	p := w.improvise()
	if p == nil {
		// Data that comes later must wait for the next round, which tries the oldest first.
		w.endRound(now)
	}
	return p
}

func (w *Window[B]) take(source Source[B], pile Pile) *Piece[B] {
	scout := pile == Untried && (w.full() || source.Waiting(Aside))
	work, ok := source.Take(pile)
	if !ok {
		return nil
	}
	p := &Piece[B]{Work: work, history: history{scout: scout}}
	at := len(w.pieces)
	if i := slices.IndexFunc(w.pieces, func(p *Piece[B]) bool { return p.scout }); pile == Aside && i >= 0 {
		at = i // what was set aside is older than any scout still here
	}
	w.pieces = slices.Insert(w.pieces, at, p)
	return p
}

// improvise looks for a witness among the refused data itself.
func (w *Window[B]) improvise() (p *Piece[B]) {
	if w.round.improvised++; w.round.improvised > improvisations {
		return nil
	}
	for _, q := range w.pieces {
		if w.stuck(q) && (w.divisible(q) && !w.full() || q.started <= w.round.began) && (p == nil || q.started < p.started) {
			p = q
		}
	}
	if p != nil && w.divisible(p) && !w.full() {
		p, _ = w.halve(p)
	}
	return p
}

func (w *Window[B]) endRound(now time.Time) {
	w.round.credit, w.round.began = 0, w.tick
	if w.round.next.IsZero() {
		w.round.next = now.Add(w.backoff.NextBackOff())
	}
}

func (w *Window[B]) full() bool                  { return len(w.pieces)-w.sending >= windowSize }
func (w *Window[B]) hasWitness(p *Piece[B]) bool { return p.refusedAt > 0 && w.witness > p.refusedAt }
func (w *Window[B]) stuck(p *Piece[B]) bool      { return p.parked && !w.hasWitness(p) }
func (w *Window[B]) firstStuck() *Piece[B]       { return w.first(w.stuck) }

func (w *Window[B]) first(match func(*Piece[B]) bool) *Piece[B] {
	for _, p := range w.pieces {
		if !p.sending && match(p) {
			return p
		}
	}
	return nil
}

// Return ends an attempt that never reached the backend. The piece waits until the given time.
func (w *Window[B]) Return(p *Piece[B], notBefore time.Time) {
	w.sending--
	p.sending, p.postponed, p.notBefore = false, true, notBefore
}

// Cut takes items out of a piece that is not being sent.
func (w *Window[B]) Cut(p *Piece[B], r otlpwire.Range) {
	w.replace(p, otlpwire.Range{Lo: p.Lo, Hi: r.Lo}, otlpwire.Range{Lo: r.Hi, Hi: p.Hi})
}

// SetAside offers the refused scouts, in order, until put declines one, and forgets the others.
func (w *Window[B]) SetAside(put func(Work[B]) bool) {
	for {
		p := w.first(func(p *Piece[B]) bool { return p.scout && p.parked && p.strikes == 0 })
		if p == nil || !put(p.Work) {
			return
		}
		w.replace(p)
	}
}
