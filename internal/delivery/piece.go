package delivery

import (
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Work is some items of a batch, which the window knows only as a B.
type Work[B comparable] struct {
	Batch B
	otlpwire.Range
	Size int // before compression; an estimate until an attempt has measured it
}

// Items returns the number of items.
func (w Work[B]) Items() int { return w.Hi - w.Lo }

// Piece is work in a window. It travels as one request.
type Piece[B comparable] struct {
	Work[B]
	history
	standing

	sending bool
	started uint64  // the tick of its latest attempt
	halves  *halves // shared with its sibling, until either fails
}

// history is what the parts of a piece inherit from it.
type history struct {
	scout     bool
	failed    bool
	strikes   int    // its first refusal, and each witnessed one since
	refusedAt uint64 // the tick of the refusal that needs a witness
}

// standing is what holds for a piece, but not for its halves.
type standing struct {
	refused   bool // as a whole
	parked    bool // it waits for a witness, or for its turn in a round
	witnessed bool // an attempt since its latest refusal began with a witness
	notBefore time.Time
}

// suspect reports whether the piece was refused even while other data passed.
func (p *Piece[B]) suspect() bool { return p.strikes > 1 }

// halves learns whether a request failed for its size: it did if both its halves pass.
type halves struct{ passed, largest int }

// Sending reports whether an attempt is under way.
func (p *Piece[B]) Sending() bool { return p.sending }

func (p *Piece[B]) part(r otlpwire.Range) *Piece[B] {
	size := int(int64(p.Size) * int64(r.Hi-r.Lo) / int64(p.Items()))
	return &Piece[B]{Work: Work[B]{p.Batch, r, size}, history: p.history}
}

// replace puts parts of p in its place, and returns them.
func (w *Window[B]) replace(p *Piece[B], ranges ...otlpwire.Range) (parts []*Piece[B]) {
	for _, r := range ranges {
		if r.Lo < r.Hi {
			parts = append(parts, p.part(r))
		}
	}
	i := slices.Index(w.pieces, p)
	w.pieces = slices.Replace(w.pieces, i, i+1, parts...)
	return parts
}

func (w *Window[B]) divisible(p *Piece[B]) bool { return w.set.Divisible && p.Items() > 1 }

func (w *Window[B]) halve(p *Piece[B]) (first, second *Piece[B]) {
	middle := p.Lo + p.Items()/2
	parts := w.replace(p, otlpwire.Range{Lo: p.Lo, Hi: middle}, otlpwire.Range{Lo: middle, Hi: p.Hi})
	return parts[0], parts[1]
}

// bisect halves a piece that may have failed for its size.
func (w *Window[B]) bisect(p *Piece[B]) {
	first, second := w.halve(p)
	first.halves = new(halves)
	second.halves = first.halves
}

// first returns the oldest matching piece that is not being sent, or nil.
func (w *Window[B]) first(match func(*Piece[B]) bool) *Piece[B] {
	for _, p := range w.pieces {
		if !p.sending && match(p) {
			return p
		}
	}
	return nil
}
