package otlpwire

import (
	"bytes"
	"fmt"
)

// Range is the items [Lo, Hi) of a request, in wire order.
type Range struct{ Lo, Hi int }

// Slice returns a new request that holds the items r of payload inside their
// resources, scopes and metrics. Profiles can only be taken whole.
//
// A resource, scope or metric without items goes with the next item of its
// parent, or else with the last one, so ranges that partition a request neither
// lose nor repeat it.
func Slice(s Signal, payload []byte, r Range) ([]byte, error) {
	n, err := Count(s, payload)
	all := Range{0, n}
	switch {
	case err != nil:
		return nil, err
	case r == all:
		return bytes.Clone(payload), nil
	case r.Lo < 0 || r.Lo > r.Hi || r.Hi > n:
		return nil, fmt.Errorf("no items [%d, %d) in a %s request of %d", r.Lo, r.Hi, s, n)
	case !s.Divisible():
		return nil, fmt.Errorf("a %s request cannot be cut", s)
	case r.Lo == r.Hi:
		return nil, nil
	}
	expected := len(payload) / n * (r.Hi - r.Lo)
	return requests[s].appendSlice(make([]byte, 0, expected+expected/8), payload, all, r), nil
}

// appendSlice appends the envelope of msg, which holds the items held, and as
// much of its children as is wanted.
func (l *level) appendSlice(out, msg []byte, held, wanted Range) []byte {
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
		switch {
		case wanted.Lo <= child.Lo && child.Hi <= wanted.Hi:
			out = append(out, f.raw...)
		case wanted.Lo < child.Hi && child.Lo < wanted.Hi:
			start := len(out)
			out = enclose(l.below.appendSlice(out, f.body(), child, wanted), start, f.number)
		}
	}
	return out
}
