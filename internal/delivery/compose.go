package delivery

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Order says which of a lane's data may be in flight together.
type Order uint8

// The orders.
const (
	OldestFirst Order = iota // any within longestSpan
	FreshFirst               // any; the lane puts live data first
	Strict                   // one request at a time
	PerSource                // one request at a time for each source
)

// Ordered reports whether later data must not overtake earlier data.
func (o Order) Ordered() bool { return o == Strict || o == PerSource }

const (
	// longestSpan bounds the time in which the requests in flight were accepted, and that in which a resource's
	// lines in them were written. Log stores refuse a line that is much older than the newest of its stream.
	longestSpan = 10 * time.Minute
	// The backend is far once round trips of slowTrip or more have gone on for farAfter. Only then
	// is it worth decompressing batches to send their sources side by side.
	slowTrip = 20 * time.Millisecond
	farAfter = 400 * time.Millisecond
)

// holds is what earlier data, unanswered or waiting, keeps back.
type holds[B comparable] struct {
	order   Order
	all     bool
	sources map[uint64]bool
	oldest  int64             // 0 if there is none
	periods []otlpwire.Period // one for each resource
}

func (h *holds[B]) add(p Piece[B]) {
	switch {
	case !h.order.Ordered() || h.all:
	case h.order == Strict || p.closed():
		h.all = true
	case h.sources == nil:
		h.sources = map[uint64]bool{p.Source: true}
	default:
		h.sources[p.Source] = true
	}
}

// addTimes keeps back what is much later than a piece. Pieces come oldest first.
func (h *holds[B]) addTimes(p Piece[B]) {
	h.oldest = min(cmp.Or(h.oldest, p.Oldest), p.Oldest)
	if h.order == OldestFirst && p.Period.From != 0 && h.writtenFrom(p.Period.Resource) == 0 {
		h.periods = append(h.periods, p.Period)
	}
}

func (h *holds[B]) writtenFrom(resource uint32) int64 {
	if i := slices.IndexFunc(h.periods, func(p otlpwire.Period) bool { return p.Resource == resource }); i >= 0 {
		return h.periods[i].From
	}
	return 0
}

func (h *holds[B]) blocks(p Piece[B]) bool {
	tooLate := func(first, last int64) bool { return first != 0 && last-first > int64(longestSpan) }
	return h.all || h.sources[p.Source] || p.closed() && len(h.sources) > 0 ||
		h.order != FreshFirst && tooLate(h.oldest, p.Newest) || tooLate(h.writtenFrom(p.Period.Resource), p.Period.To)
}

// keepsItsPlace reports whether later data must wait for a request, where order matters. It need not wait for
// what is refused, nor for a retryable error of a source that has been overtaken already.
func (w *Window[B]) keepsItsPlace(r *Request[B]) bool {
	retrying := r.search != nil && r.state != sending && !r.Outcome.Verdict.Refusal()
	return r.state != refused && (!retrying || !w.sources[r.Pieces[0].Source].overtaken)
}

// choose returns the oldest request that may be sent again, or else one of fresh data.
func (w *Window[B]) choose(now time.Time, usable func(B) bool) (_ *Request[B], hungry bool) {
	held, troubled, delayed := holds[B]{order: w.set.Order}, false, 0
	for _, r := range w.tried {
		for i := 0; r.state == sending && i < len(r.Pieces); i++ {
			held.add(r.Pieces[i]) // also against earlier data that it has overtaken
		}
	}
	for _, r := range w.tried {
		// The halves of one client's request go one after the other, so that its search can be cut short.
		due := (r.state == ready || r.state == waiting) && !now.Before(r.notBefore) && (r.search == nil || !r.search.busy)
		if due && !slices.ContainsFunc(r.Pieces, func(p Piece[B]) bool { return held.blocks(p) || !usable(p.Batch) }) {
			return r, false
		}
		if !w.keepsItsPlace(r) {
			continue
		}
		for _, p := range r.Pieces {
			if r.state != sending {
				held.add(p)
			}
			if r.state != waiting {
				held.addTimes(p)
			}
		}
		if troubled = troubled || r.failures > 0; r.search == nil && r.notBefore.After(now) {
			delayed++
		}
	}
	if w.sending+delayed >= 2*w.set.Senders {
		return nil, false // so many have been told to wait that new data would be too
	}
	bySource := w.set.Order == PerSource && w.slowFor >= farAfter && w.set.Senders > 1 && w.limit.size >= w.set.BatchSize/4
	if w.set.Order == PerSource && (bySource && w.sending+len(w.fresh) > 1 || (troubled || w.limit.size < w.set.BatchSize/4) && !held.all) {
		var closed []Piece[B]
		for i := range w.fresh {
			if p := &w.fresh[i]; p.closed() && usable(p.Batch) {
				closed = append(closed, *p)
			}
		}
		if len(closed) > 0 {
			return &Request[B]{Pieces: closed, Needs: Parts}, false
		}
	}
	free := func(yield func(Piece[B]) bool) {
		for i := 0; i < len(w.fresh) && !held.all; i++ {
			if p := w.fresh[i]; held.blocks(p) || !usable(p.Batch) {
				held.add(p)
			} else if !yield(p) {
				return
			}
		}
	}
	if bySource {
		few := fewSources(slices.Collect(free), w.limit.size)
		return w.compose(slices.Values(few), len(few) < len(w.fresh)), !held.all
	}
	return w.compose(free, false), !held.all
}

// fewSources returns the pieces of the first sources that have enough between them for a request.
// A request that took the oldest pieces instead would hold nearly every source, and fly alone.
func fewSources[B comparable](pieces []Piece[B], size int) []Piece[B] {
	sizes, chosen := map[uint64]int{}, map[uint64]bool{}
	for _, p := range pieces {
		sizes[p.Source] += p.Size
	}
	return slices.DeleteFunc(pieces, func(p Piece[B]) bool {
		if !chosen[p.Source] && size > 0 {
			chosen[p.Source], size = true, size-sizes[p.Source]
		}
		return !chosen[p.Source]
	})
}

// compose merges whole client requests up to the learned size. It cuts one only for a configured or
// stated limit. The data of a suspect source travels alone.
func (w *Window[B]) compose(free iter.Seq[Piece[B]], regrouped bool) *Request[B] {
	var pieces []Piece[B]
	var size, items, whole int // whole counts the pieces before the client request that is being added
	mostItems, mostSize := cmp.Or(w.set.BatchItems, math.MaxInt), w.set.BatchSize
	if w.limit.stated {
		mostSize = w.limit.size
	}
	for p := range free {
		fits := size+p.Size <= w.limit.size && items+p.Len() <= mostItems
		if p.closed() && w.set.Divisible && (len(w.sources) > 0 || len(pieces) == 0 && !fits) {
			return &Request[B]{Pieces: []Piece[B]{p}, Needs: Parts}
		}
		if len(pieces) > 0 {
			first, last := pieces[0], pieces[len(pieces)-1]
			if gap(last, p) == betweenRecords {
				// A batch that goes by itself needs no compressing again.
				full := !regrouped && p.Batch != last.Batch && first.Batch == last.Batch && size >= w.limit.size*3/4
				if full || (p.Lone || last.Lone) && !w.mergesLone() || !w.set.Divisible || w.suspect(first.Source) {
					break
				}
				whole = len(pieces)
			}
			if p.Source != first.Source && (w.suspect(p.Source) || w.suspect(first.Source)) {
				if w.set.Order == Strict {
					break
				}
				continue
			}
		}
		if !fits && whole > 0 {
			pieces = pieces[:whole]
			break
		}
		if w.set.Divisible && (size+p.Size > mostSize || items+p.Len() > mostItems) {
			if len(pieces) == 0 {
				n := min(int(int64(p.Len())*int64(mostSize)/int64(max(p.Size, mostSize))), mostItems)
				pieces = append(pieces, p.slice(p.Lo, p.Lo+max(n, 1)))
			}
			break
		}
		pieces, size, items = append(pieces, p), size+p.Size, items+p.Len()
	}
	if len(pieces) == 0 {
		return nil
	}
	return &Request[B]{Pieces: pieces}
}

// mergesLone reports whether lone requests are worth compressing again to save round trips.
func (w *Window[B]) mergesLone() bool {
	queueing := w.set.Order.Ordered() || len(w.fresh) > w.concurrency.limit-w.sending
	return queueing && w.merging.pays()
}

// What lies between two neighbouring pieces. A request is halved at the widest gap that it has.
const (
	withinPart = iota
	betweenParts
	betweenRecords
)

func gap[B comparable](a, b Piece[B]) int {
	switch {
	case a.Batch != b.Batch || a.Record != b.Record:
		return betweenRecords
	case a.Part != b.Part:
		return betweenParts
	}
	return withinPart
}

func (r *Request[B]) merged() bool {
	return gap(r.Pieces[0], r.Pieces[len(r.Pieces)-1]) == betweenRecords
}

// halves divides a request of more than one item.
func (r *Request[B]) halves() (first, second []Piece[B]) {
	if p := r.Pieces[0]; len(r.Pieces) == 1 {
		return []Piece[B]{p.slice(p.Lo, p.Lo+p.Len()/2)}, []Piece[B]{p.slice(p.Lo+p.Len()/2, p.Hi)}
	}
	var at, widest, nearest int
	for i, off := 1, -r.size()/2; i < len(r.Pieces); i++ {
		off += r.Pieces[i-1].Size
		if g := gap(r.Pieces[i-1], r.Pieces[i]); at == 0 || g > widest || g == widest && max(off, -off) < nearest {
			at, widest, nearest = i, g, max(off, -off)
		}
	}
	return r.Pieces[:at:at], r.Pieces[at:]
}
