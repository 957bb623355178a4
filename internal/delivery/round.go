package delivery

import "time"

const (
	// A round ends after firstRound refusals at first, and never goes past longestRound.
	firstRound   = 8
	longestRound = 1024
	// patientRounds is how often a strict lane tries nothing but the piece that was refused for no
	// stated reason. Later data would arrive out of order if the backend recovered just then.
	patientRounds = 8
)

// round is the search for a witness.
type round struct {
	number   int // of those before it
	refusals int
	next     time.Time // zero until it has ended
}

// length returns how many refusals end the round. When they blame the data, a long bad run is
// likely, and the search doubles. Otherwise the backend may be struggling, and it only creeps.
func (r round) length(blamesData, patient bool) int {
	switch {
	case blamesData:
		return min(firstRound<<min(r.number, 16), longestRound)
	case patient:
		return min(r.number-patientRounds+2, longestRound)
	default:
		return min(firstRound+r.number, longestRound)
	}
}

// searching reports whether the round may go on. Data that comes after a round has run out of it
// waits for the next, which tries the oldest first. Where order does not matter, the first round
// stays open, so that a lone refusal delays nothing else.
func (w *Window[B]) searching() bool {
	return w.round.next.IsZero() || !w.set.Strict && w.round.number == 0 && w.round.refusals < firstRound
}

// beginRound begins the next round if it is due.
func (w *Window[B]) beginRound(now time.Time) {
	if w.round.next.IsZero() || now.Before(w.round.next) {
		return
	}
	w.round = round{number: w.round.number + 1}
	if !w.flowing() {
		w.concurrency.fail()
	}
	if p := w.first(func(p *Piece[B]) bool { return w.stuck(p) && !p.suspect() }); p != nil {
		p.parked = false
	}
}

func (w *Window[B]) endRound(now time.Time) {
	if w.round.next.IsZero() {
		w.round.next = now.Add(nextInterval(&w.rests))
	}
}

// improvise ends a round that has run out of data. Its last attempt looks for a witness
// among the refused data itself: half of the piece that has waited longest. A suspect
// stays whole, because later data has passed it, and its good half would arrive out of order.
func (w *Window[B]) improvise(now time.Time) *Piece[B] {
	if w.sending > 0 || !w.round.next.IsZero() || w.first(w.stuck) == nil {
		return nil
	}
	var p *Piece[B]
	for _, q := range w.pieces {
		if w.stuck(q) && !now.Before(q.notBefore) && (p == nil || q.started < p.started) {
			p = q
		}
	}
	switch {
	case p == nil || w.round.number == 0:
		p = nil
	case w.divisible(p) && !p.scout && !p.suspect() && !w.full():
		p, _ = w.halve(p)
	case p.started == w.tick && w.round.refusals > 0:
		p = nil // this round has just tried it
	}
	if p == nil {
		w.endRound(now)
	} else {
		w.round.refusals = longestRound
	}
	return p
}

func (w *Window[B]) startOver() {
	w.round = round{}
	w.rests.Reset()
}
