package delivery

import (
	"slices"
	"time"
)

// A scout is one item that is sent to learn whether anything passes. A round first tries the oldest data of a few
// sources, which breaks no order. Then it walks on through the backlog, from where the last round stopped.
// A scout that passes vouches for the backend against all that came before it.
//
// Prometheus refuses what is older than a source's newest sample. So in an ordered lane, the walk follows a few sources
// and tries each of their parts: the first that passes has then overtaken nothing of its source that would have passed.

const (
	safeScouts = 4
	// Refusals may come from a long run of bad data, so their rounds have up to mostScouts.
	mostScouts = 256
	// The pause after such a round is at most this many times its length. An outage that
	// ends in a pause, rather than just before a scout, leaves the order whole.
	restPerRound = 4
	// A scout vouches for this many failures, since it may have been the one success of an outage. Then another must pass.
	mostVouched = 256
	// A walk that has had nothing new to try for this long starts over, since the backend may have changed.
	walkAgainAfter = 5 * time.Minute
	// A followed source that has had no data for this long is replaced.
	goneAfter = 5 * time.Minute
)

// scouting is the state of the search since data last passed.
type scouting struct {
	round, scouts int // in this round
	roundBegan    time.Time
	walkedAt      time.Time // when the walk last found something to try
	safeTurn      int
	seen          map[uint64]bool // the sources that the walk has met
	followed      [2]struct {
		source uint64
		at     int64 // the Oldest of the last batch in which it was met
	}
}

// Scouting reports whether a round is under way.
func (w *Window[B]) Scouting() bool { return w.streak >= longStreak }

// Walk returns a number that changes when samples must begin again, with the first batch that no scout has vouched for.
func (w *Window[B]) Walk() uint64 { return w.walk }

// mayOvertake reports whether a scout may pass earlier data. In an ordered lane, random errors must never get that far.
// A retryable error is nearly always an outage, which could end just before the scout: so that is risked ever more seldom.
// Under oldest_first too, since a log store that takes a late line refuses the backlog before it.
func (w *Window[B]) mayOvertake(now time.Time) bool {
	switch {
	case w.set.Order == FreshFirst, w.set.Order == OldestFirst && w.last.Verdict.Refusal():
		return true
	case !w.stillDown && w.down:
		return false
	case w.last.Verdict.Refusal() && w.alike >= mostFailures, w.alike > 0 && !now.Before(w.overtakeAt):
		return true
	}
	// The data at the front may have lost its place already.
	return slices.ContainsFunc(w.tried, func(r *Request[B]) bool {
		return r.state == refused || w.sources[r.Pieces[0].Source].overtaken || w.round == 0 && r.state == waiting && w.overdue(r, now)
	})
}

// nextScout returns the round's next scout, or ends the round.
func (w *Window[B]) nextScout(now time.Time, supply Supply[B]) *Request[B] {
	safe, overtake := 1, w.mayOvertake(now)
	if w.round == 0 {
		safe = safeScouts
	}
	if w.scouts < safe {
		if r := w.safeScout(overtake || !w.set.Order.Ordered(), supply.Usable); r != nil {
			return r
		}
		w.scouts = safe
	}
	if refusal := w.last.Verdict.Refusal(); overtake && (w.scouts == safe || refusal && w.scouts < mostScouts) {
		if w.set.Order.Ordered() && w.sending > 0 {
			return nil // it might fly beside a request of its source
		}
		switch r := w.walkOn(supply.Usable); {
		case r != nil:
			w.walkedAt = now
			return r
		case supply.More && !refusal && !w.set.Order.Ordered() && w.set.Divisible && w.round%2 == 1:
			return &Request[B]{Needs: Newest}
		case supply.More:
			return &Request[B]{Needs: Sample}
		case now.Sub(w.walkedAt) >= walkAgainAfter:
			w.walk++
			w.scouting = scouting{round: w.round, safeTurn: w.safeTurn, walkedAt: now}
		}
	} else if overtake && w.scouts == safe+1 && w.set.Order == OldestFirst && now.Sub(w.alikeSince) >= patience {
		if r := w.leap(supply); r != nil {
			return r
		}
	}
	w.endRound(now)
	return nil
}

// scoutOf returns a scout of one item of a piece, or of all that cannot be cut.
func (w *Window[B]) scoutOf(p Piece[B], item int) *Request[B] {
	if p.closed() {
		return &Request[B]{Pieces: []Piece[B]{p}, Needs: Parts}
	}
	if item = p.Lo + item%p.Len(); w.set.Divisible {
		p = p.slice(item, item+1)
	}
	return &Request[B]{Pieces: []Piece[B]{p}, Scout: true}
}

// safeScout takes turns among the sources' oldest pieces. Those of sources that have been failing come last.
func (w *Window[B]) safeScout(anyItem bool, usable func(B) bool) *Request[B] {
	var hopeful, others []Piece[B]
	held := holds[B]{order: PerSource}
	if w.set.Order == Strict {
		held.order = Strict
	}
	for r, p := range w.pieces {
		found := len(hopeful) + len(others)
		if held.all || p.closed() && found > 0 && (anyItem || found > w.scouts) {
			break
		}
		switch {
		case r.state == sending || !usable(p.Batch) || held.sources[p.Source]:
		case p.closed():
			return w.scoutOf(*p, 0)
		case r.state < refused && w.sources[p.Source].strikes == 0:
			hopeful = append(hopeful, *p)
		default:
			others = append(others, *p)
		}
		if w.keepsItsPlace(r) && (w.set.Order.Ordered() || !p.closed()) {
			held.add(*p)
		}
	}
	all, item := slices.Concat(hopeful, others), 0
	if w.scouts >= len(all) {
		return nil
	}
	if anyItem {
		item = w.safeTurn / len(all) // the first item may be the bad one
	}
	return w.scoutOf(all[w.safeTurn%len(all)], item)
}

// leap returns a scout of the newest data. In an outage of minutes the walk takes ever fewer steps, and would never get there.
func (w *Window[B]) leap(supply Supply[B]) *Request[B] {
	if n := len(w.fresh); n > 0 {
		if last := w.fresh[n-1]; last.walked != w.walk && !last.Vouched && supply.Usable(last.Batch) {
			return w.scoutOf(last, 0)
		}
	}
	if supply.More && w.set.Divisible {
		return &Request[B]{Needs: Newest}
	}
	return nil
}

// walkOn returns a scout of the next part that the walk tries: in an unordered lane, the last of each batch.
func (w *Window[B]) walkOn(usable func(B) bool) *Request[B] {
	var last *Piece[B]
	for r, p := range w.pieces {
		switch {
		case p.walked == w.walk || p.Vouched || r.state == sending || r.state != unsent && (r.rested || r.search != nil && !r.Outcome.Verdict.Refusal()) || !usable(p.Batch):
			continue
		case last != nil && last.Batch != p.Batch:
			return w.scoutOf(*last, 0)
		case p.closed() || w.set.Order.Ordered() && w.follows(p):
			return w.scoutOf(*p, 0)
		case last != nil:
			last.walked = w.walk
		}
		if last = p; w.set.Order.Ordered() {
			p.walked, last = w.walk, nil
		}
	}
	if last != nil {
		return w.scoutOf(*last, 0)
	}
	return nil
}

// follows reports whether the walk follows a piece's source. A source that it has not passed over yet takes the place
// of one that is not in this batch. Any other source takes the place of one that is gone.
func (w *Window[B]) follows(p *Piece[B]) bool {
	slot := &w.followed[0]
	if other := &w.followed[1]; slot.source != p.Source && (other.source == p.Source || other.at < slot.at) {
		slot = other
	}
	if slot.source == p.Source || slot.at != p.Oldest && !w.seen[p.Source] || p.Oldest-slot.at > int64(goneAfter) {
		slot.source, slot.at = p.Source, p.Oldest
	}
	if w.seen == nil || len(w.seen) >= mostSources {
		w.seen = map[uint64]bool{}
	}
	w.seen[p.Source] = true
	return slot.source == p.Source
}

func (w *Window[B]) beginScout(r *Request[B], now time.Time) {
	if w.scouts == 0 {
		w.roundBegan = now
	}
	w.scout, w.scouts, w.safeTurn = r, w.scouts+1, w.safeTurn+1
	for _, p := range w.pieces {
		if gap(*p, r.Pieces[0]) == withinPart {
			p.walked = w.walk
		}
	}
}

// vouch removes a delivered scout from the window. Unless it was the round's first, it marks all that came before it.
func (w *Window[B]) vouch(scout Piece[B], now time.Time) {
	holdsIt := func(p Piece[B]) bool { return p.Batch == scout.Batch && p.Lo <= scout.Lo && scout.Lo < p.Hi }
	for _, p := range w.pieces {
		if w.scouts <= 1 || holdsIt(*p) {
			break
		}
		p.Vouched, w.vouchedAgainst = true, w.last.Verdict
		if p.Source == scout.Source && w.set.Order.Ordered() && !w.last.Verdict.Refusal() && gap(*p, scout) != withinPart {
			w.note(p.Source, source{w.sources[p.Source].strikes, true}) // the scout has overtaken it
			w.badUntil = now.Add(memory)
		}
	}
	if w.sincePass >= longStreak { // the refusals may have been an outage that has just ended
		w.confirmed = false
		for _, r := range w.tried {
			r.retested = false
		}
	}
	w.rewrite(holdsIt, func(p Piece[B]) []Piece[B] {
		return slices.DeleteFunc([]Piece[B]{p.slice(p.Lo, scout.Lo), p.slice(scout.Hi, p.Hi)}, func(p Piece[B]) bool { return p.Len() == 0 })
	}, false)
}
