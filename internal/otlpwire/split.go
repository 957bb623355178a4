package otlpwire

import (
	"iter"
	"slices"
	"sync"
)

// Chunk is a request that holds a run of another's items.
type Chunk struct {
	// Bytes is valid until the next iteration, or the end of the loop, and must not be changed.
	Bytes []byte
	Items int
}

// Split cuts a request into chunks, in order, filling each as far as maxSize
// allows. Every chunk has an item, so a request without items has no chunks. A
// malformed request yields one error and nothing else.
//
// A chunk exceeds maxSize only if
//   - it is a request for profiles, which is never cut;
//   - it holds a single item; or
//   - the resource, scope and metric around its items take more than four fifths
//     of maxSize. It may then be a quarter larger than they are, since repeating
//     them for every few items would make the output quadratic in the input.
func Split(s Signal, payload []byte, maxSize int) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		n, err := Count(s, payload)
		switch {
		case err != nil:
			yield(Chunk{}, err)
		case n == 0:
		case n == 1 || len(payload) <= maxSize || !s.Divisible():
			yield(Chunk{Bytes: payload, Items: n}, nil)
		default:
			buf := chunkBuffers.Get().(*[]byte)
			defer chunkBuffers.Put(buf)
			*buf = slices.Grow((*buf)[:0], max(maxSize, 0))
			sp := splitter{yield: yield, maxSize: maxSize, itemsLeft: n, out: *buf}
			if sp.pack(requests[s], field{raw: payload}) {
				sp.emit()
			}
		}
	}
}

var chunkBuffers = sync.Pool{New: func() any { return new([]byte) }}

// splitter walks a request once, moving its subtrees into the current chunk. It
// enters only those that do not fit whole.
type splitter struct {
	yield     func(Chunk, error) bool
	maxSize   int
	itemsLeft int // not yet in any chunk

	path   []parent // from the request down to the message being walked
	opened int      // path[:opened] have their envelopes in out, but no headers yet
	out    []byte   // the current chunk
	items  int      // in out
}

// parent is a message whose children are being spread over chunks.
type parent struct {
	field
	envelope  []byte
	unvisited int // bytes of the children after the current one
	start     int // of its body in out, while it is open
}

// pack moves the children of msg into chunks. Like emit, it reports whether the
// caller of Split wants more.
func (sp *splitter) pack(l *level, msg field) bool {
	var envelope []byte
	for f := range l.fields(msg.body()) {
		if !f.child {
			envelope = append(envelope, f.raw...)
		}
	}
	depth := len(sp.path)
	sp.path = append(sp.path, parent{field: msg, envelope: envelope, unvisited: len(msg.body()) - len(envelope)})

	for f := range l.fields(msg.body()) {
		if !f.child {
			continue
		}
		sp.path[depth].unvisited -= len(f.raw)
		items := must(l.below.count(f.body()))
		switch {
		case sp.itemsLeft == 0 || sp.fits(f, items):
		case items > 1:
			if !sp.pack(l.below, f) {
				return false
			}
			continue
		case sp.items > 0:
			if !sp.emit() {
				return false
			}
		}
		sp.add(f, items)
	}
	sp.closeTo(depth)
	sp.path = sp.path[:depth]
	return true
}

// fits reports whether the current chunk has room for a child of the innermost parent.
func (sp *splitter) fits(child field, items int) bool {
	size := len(sp.out) + len(child.raw)
	repeated := 0 // what a cut here would copy into the next chunk
	for i, p := range sp.path {
		size += int(p.header) // a part of p never needs a longer one
		if i < sp.opened {
			repeated += int(p.header) + len(p.envelope)
		} else {
			size += len(p.envelope)
		}
		if items == sp.itemsLeft {
			// What follows the last item cannot be a chunk of its own.
			size += p.unvisited
		}
	}
	return size <= max(sp.maxSize, repeated+repeated/4)
}

func (sp *splitter) add(child field, items int) {
	for ; sp.opened < len(sp.path); sp.opened++ {
		p := &sp.path[sp.opened]
		p.start = len(sp.out)
		sp.out = append(sp.out, p.envelope...)
	}
	sp.out = append(sp.out, child.raw...)
	sp.items += items
	sp.itemsLeft -= items
}

// closeTo completes the open parents in path[depth:].
func (sp *splitter) closeTo(depth int) {
	for sp.opened > depth {
		sp.opened--
		if p := sp.path[sp.opened]; p.child { // the request itself has no header
			sp.out = enclose(sp.out, p.start, p.number)
		}
	}
}

func (sp *splitter) emit() bool {
	sp.closeTo(0)
	chunk := Chunk{Bytes: sp.out, Items: sp.items}
	sp.out, sp.items = sp.out[:0], 0
	return sp.yield(chunk, nil)
}
