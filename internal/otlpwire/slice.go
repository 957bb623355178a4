package otlpwire

import (
	"bytes"
	"fmt"
)

// Range is the items [Lo, Hi) of a request, in wire order.
type Range struct{ Lo, Hi int }

// Len returns the number of items.
func (r Range) Len() int { return r.Hi - r.Lo }

// Slice returns a new request that holds some items of payload inside their resources,
// scopes and metrics. The ranges are ascending and disjoint. Profiles can only be taken whole.
//
// A resource, scope or metric without items goes with the next item of its
// parent, or else with the last one, so ranges that partition a request neither
// lose nor repeat it.
func Slice(s Signal, payload []byte, ranges ...Range) ([]byte, error) {
	n, err := Count(s, payload)
	if err != nil {
		return nil, err
	}
	wanted := 0
	for _, r := range ranges {
		if wanted += r.Len(); r.Lo < 0 || r.Lo > r.Hi || r.Hi > n {
			return nil, fmt.Errorf("no items [%d, %d) in a %s request of %d", r.Lo, r.Hi, s, n)
		}
	}
	switch {
	case wanted == n:
		return bytes.Clone(payload), nil
	case !s.Divisible():
		return nil, fmt.Errorf("a %s request cannot be cut", s)
	case wanted == 0:
		return nil, nil
	}
	expected := len(payload) / n * wanted
	return requests[s].appendSlice(make([]byte, 0, expected+expected/8), payload, Range{0, n}, ranges), nil
}

// appendSlice appends the envelope of msg, which holds the items held, and as
// much of its children as is wanted.
func (l *level) appendSlice(out, msg []byte, held Range, wanted []Range) []byte {
	next := held.Lo
	for f := range l.fields(msg) {
		if !f.child {
			out = append(out, f.raw...)
			continue
		}
		child := Range{next, next + must(l.below.count(f.body()))}
		next = child.Hi
		if child.Lo == child.Hi {
			neighbor := min(next, held.Hi-1)
			child = Range{neighbor, neighbor + 1}
		}
		for len(wanted) > 0 && wanted[0].Hi <= child.Lo {
			wanted = wanted[1:]
		}
		switch {
		case len(wanted) == 0 || child.Hi <= wanted[0].Lo:
		case wanted[0].Lo <= child.Lo && child.Hi <= wanted[0].Hi:
			out = append(out, f.raw...)
		default:
			start := len(out)
			out = enclose(l.below.appendSlice(out, f.body(), child, wanted), start, f.number)
		}
	}
	return out
}
