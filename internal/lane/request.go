package lane

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Request is items on their way to the backend, or to another log.
type Request struct {
	// Meta describes the items, but for their RawSize. Its note is the reason for a dead letter.
	logstore.Meta
	// Body is set if the request is one batch as it was sealed, and so is RawSize. Otherwise Excerpts make it up.
	Body     []byte
	Excerpts []Excerpt
	// Replay says that the items come from the log, and WireSize is about what they take on the wire.
	Replay   bool
	WireSize int
	// DeadLetter tells the two kinds of move apart: the other is to the deferred lane of Key.
	DeadLetter bool

	pieces  []delivery.Piece[*Batch]
	attempt *delivery.Request[*Batch]
	started bool
}

// Excerpt is a request's bytes, and which of its items are meant. No ranges stand for all.
type Excerpt struct {
	Raw    []byte
	Ranges []otlpwire.Range
}

// prepare fills a request in, or else asks for the bodies that it lacks, and reports whether it is ready.
func (l *Lane) prepare(r *Request, open bool) bool {
	first := r.pieces[0].Batch
	r.Key, r.Signal, r.Codec = first.meta.Key, uint8(l.rules.Signal), uint8(l.rules.Codec)
	r.Oldest, r.Replay = first.meta.Oldest, first.replayed()
	r.Items, r.WireSize = 0, 0 // a move may have been prepared before
	r.Body, r.RawSize, r.Excerpts = nil, 0, nil
	used := map[*Batch]bool{}
	for _, p := range r.pieces {
		used[p.Batch] = true
		r.Items += p.Len()
		r.Oldest, r.Newest = min(r.Oldest, p.Oldest), max(r.Newest, p.Newest)
		if l.rules.Codec == otlpwire.None {
			r.WireSize += p.Size
		} else {
			r.WireSize += p.Batch.share(len(p.Batch.body), p.Len())
		}
	}
	// A request holds its batches in the order of their acceptance, whatever order its pieces have.
	batches := slices.DeleteFunc(slices.Clone(l.begun), func(b *Batch) bool { return !used[b] })
	asSealed := !open && len(batches) == 1 && r.Items == first.meta.Items && first.meta.Codec == r.Codec
	ready := true
	for _, b := range batches {
		b.neededAt = l.steps // startLogJob loads it if it has no body
		if !asSealed && b.body != nil && b.raw == nil && !b.opening && (len(l.plan.Open) > 0 || l.takeWorker()) {
			b.opening = true
			l.plan.Open = append(l.plan.Open, OpenJob{Batch: b, Stored: logstore.Batch{Meta: b.meta, Body: b.body}})
		}
		ready = ready && b.body != nil && (asSealed || b.raw != nil)
	}
	if ready && asSealed {
		r.Body, r.RawSize = first.body, first.meta.RawSize
	} else if ready {
		for _, b := range batches {
			r.Excerpts = b.appendExcerpts(r.Excerpts, r.pieces)
		}
	}
	return ready
}

// appendExcerpts appends the batch's share of some pieces, in the order that its items have.
func (b *Batch) appendExcerpts(excerpts []Excerpt, pieces []delivery.Piece[*Batch]) []Excerpt {
	var ranges []otlpwire.Range
	for _, p := range pieces {
		if p.Batch == b {
			ranges = append(ranges, p.Range)
		}
	}
	slices.SortFunc(ranges, func(a, b otlpwire.Range) int { return cmp.Compare(a.Lo, b.Lo) })
	at := 0
	for _, part := range b.parts {
		excerpt, items := Excerpt{Raw: b.raw[part.Start:part.End]}, 0
		for len(ranges) > 0 && ranges[0].Lo < at+part.Items {
			r := otlpwire.Range{Lo: max(ranges[0].Lo-at, 0), Hi: min(ranges[0].Hi-at, part.Items)}
			excerpt.Ranges = append(excerpt.Ranges, r)
			items += r.Len()
			if ranges[0].Hi > at+part.Items {
				break
			}
			ranges = ranges[1:]
		}
		at += part.Items
		if items == part.Items {
			excerpt.Ranges = nil
		}
		if items > 0 {
			excerpts = append(excerpts, excerpt)
		}
	}
	return excerpts
}

// review takes over what the window has given up on, and reports whether there was any.
func (l *Lane) review() bool {
	givenUp := l.window.Review(l.env.Now, l.mayDefer())
	for _, r := range givenUp {
		l.leave(r.Pieces, r.Outcome.Verdict.Refusal(), r.Outcome.Reason)
	}
	return len(givenUp) > 0
}

func (l *Lane) mayDefer() bool { return l.rules.Durable && !l.deferAt.After(l.env.Now) }

func (l *Lane) retire() {
	if !l.Retiring() {
		return
	}
	for _, b := range l.begun {
		var pieces []delivery.Piece[*Batch]
		for _, r := range l.window.Drop(b) {
			p := l.piece(b)
			p.Range = r
			pieces = append(pieces, p)
		}
		if len(pieces) > 0 {
			l.leave(pieces, true, l.retiring)
		}
	}
}

func (l *Lane) leave(pieces []delivery.Piece[*Batch], deadLetter bool, reason string) {
	r := &Request{pieces: pieces, DeadLetter: deadLetter}
	if deadLetter {
		r.Note = reason[:min(len(reason), logstore.MaxText)]
	}
	l.leaving = append(l.leaving, r)
}

// move starts the leaving requests on their way. Their items stay queued until the other log has them.
func (l *Lane) move() {
	for !l.rules.Durable && len(l.leaving) > 0 {
		l.Moved(l.leaving[0], false, l.env.Now)
	}
	for _, r := range l.leaving {
		if r.started || l.env.Phase == Stopping || !r.DeadLetter && !l.mayDefer() || !l.prepare(r, false) {
			continue
		}
		if len(l.plan.Move) == 0 && !l.takeWorker() {
			return
		}
		r.started = true
		l.plan.Move = append(l.plan.Move, r)
	}
}

// Moved ends a move. If the other log could not take it, a dead letter is lost, and deferred data stays in this lane.
func (l *Lane) Moved(r *Request, stored bool, now time.Time) {
	l.env.Now = now
	if !stored && !r.DeadLetter {
		l.deferAt = now.Add(DiskRetry)
		if !l.owns(r.Key) { // it must not enter the window, so it waits for another try
			r.started = false
			return
		}
	}
	l.leaving = without(l.leaving, r)
	for _, p := range r.pieces {
		switch {
		case stored:
			l.settle(p.Batch, p.Range, false)
		case r.DeadLetter:
			l.drop(p.Batch, p.Range, Refused, r.Note)
		default:
			l.window.Add(p)
		}
	}
	if stored {
		l.log.deliveries++
	}
	if stored && r.DeadLetter {
		l.countDeadLettered(int64(r.Items), r.Note)
	}
}
