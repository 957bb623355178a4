package delivery

import (
	"slices"
	"time"
)

// windowSize is the number of parked pieces from which further batches are scouts.
const windowSize = 64

// choose returns the oldest piece that may be sent, unless it is the turn of new data.
func (w *Window[B]) choose(now time.Time, source Source[B]) *Piece[B] {
	w.beginRound(now)
	if !w.flowing() && !w.searching() {
		return nil
	}
	aside := source.Waiting(Aside)
	if !aside {
		w.catchUp()
	}
	old := func() (*Piece[B], bool) { return w.offer(now, source, Aside) }
	fresh := func() (*Piece[B], bool) { return w.offer(now, source, Untried) }
	// The old data has the first turn: if it passes, the backend has only just recovered.
	if w.overtaking() && (w.tick-w.overtookAt)%2 == 1 {
		old, fresh = fresh, old
	}
	if p, found := old(); found {
		return p
	}
	if p, found := fresh(); found {
		return p
	}
	return w.improvise(now)
}

// offer returns the next of the old data (the window, then Aside) or of the new (the scouts, then
// Untried). It reports whether there is any; the piece is nil if it has to be waited for.
func (w *Window[B]) offer(now time.Time, source Source[B], pile Pile) (*Piece[B], bool) {
	for _, p := range w.pieces {
		switch {
		case p.sending || p.scout != (pile == Untried) || w.stuck(p):
		case !now.Before(p.notBefore):
			return p, true
		case w.set.Strict && !p.parked:
			return nil, true
		}
	}
	if !source.Waiting(pile) || pile == Aside && w.full() {
		return nil, false
	}
	work, ok := source.Take(pile)
	if !ok {
		return nil, true
	}
	p, at := &Piece[B]{Work: work}, len(w.pieces)
	if pile == Untried {
		p.scout = w.full() || w.overtaking() || w.firstScout() < at
	} else if at = w.firstScout(); w.overtaking() {
		// It was refused no later than the lane last failed, so it needs no tick of its own.
		p.refused, p.failed, p.strikes = true, true, 1
	}
	w.pieces = slices.Insert(w.pieces, at, p)
	return p, true
}

// catchUp makes ordinary pieces of the scouts that nothing separates from the window any more.
func (w *Window[B]) catchUp() {
	at := w.firstScout()
	if at == 0 {
		w.overtookAt = 0
	}
	for ; at < len(w.pieces) && !w.overtaking() && !w.full(); at++ {
		w.pieces[at].scout = false
	}
}

// firstScout returns the number of pieces before the scouts.
func (w *Window[B]) firstScout() int {
	if i := slices.IndexFunc(w.pieces, func(p *Piece[B]) bool { return p.scout }); i >= 0 {
		return i
	}
	return len(w.pieces)
}

func (w *Window[B]) full() bool {
	parked := 0
	for _, p := range w.pieces {
		if p.parked && !p.scout {
			parked++
		}
	}
	return parked >= windowSize
}

func (w *Window[B]) overtaking() bool       { return w.overtookAt > 0 }
func (w *Window[B]) stuck(p *Piece[B]) bool { return p.parked && !w.hasWitness(p) }

func (w *Window[B]) hasWitness(p *Piece[B]) bool {
	return p.strikes > 0 && w.witness > p.refusedAt && w.flowing()
}
