package otlpwire

import "google.golang.org/protobuf/encoding/protowire"

// Protobuf lets a message's fields come in any order, and a compressor cares which. pdata's order
// mixes what items share with what is each one's own. With the shared fields side by side, one match
// covers them all, and a fast level compresses as well as a slow one did.

// tail lists the fields that end an item, in their order. The others stay in front as they are.
type tail struct {
	place [1 << 8]uint8 // by the first byte of a tag, counted from 1
}

const maxTail = 7

// tailOf takes fields whose tag is one byte.
func tailOf(numbers ...protowire.Number) *tail {
	t := new(tail)
	for i, number := range numbers {
		for wireType := range protowire.Fixed32Type + 1 {
			t.place[protowire.EncodeTag(number, wireType)] = uint8(i + 1)
		}
	}
	return t
}

// tails has none for logs: no order helps those that are mostly text.
var tails = [len(Signals)]*tail{
	// status, events, start time, trace id, parent id, end time, span id. A time ends in its high
	// bytes, so those of the start time and the two ids that siblings share make one match.
	Traces: tailOf(15, 11, 7, 1, 4, 8, 2),
	// The two times, then the value, or count, buckets and sum. That leaves the attributes first.
	Metrics: tailOf(2, 3, 4, 6, 5),
}

// appendArranged appends msg with its items ending in t, which changes neither its size nor its
// meaning. What it cannot parse, it leaves as it is.
func (l *level) appendArranged(out, msg []byte, t *tail) []byte {
	if l == item {
		return t.appendItem(out, msg)
	}
	kept := 0 // the start of what is still to be copied
	for at := 0; at < len(msg); {
		f, err := l.firstField(msg[at:])
		if err != nil {
			break
		}
		if f.child {
			out = l.below.appendArranged(append(out, msg[kept:at+int(f.header)]...), f.body(), t)
			kept = at + len(f.raw)
		}
		at += len(f.raw)
	}
	return append(out, msg[kept:]...)
}

// appendItem moves only the last run of each field, so the elements of a repeated one keep their order.
func (t *tail) appendItem(out, msg []byte) []byte {
	var runs [1 + maxTail]struct{ lo, hi int }
	start, kept := len(out), 0
	for at, end := 0, 0; at < len(msg); at = end {
		size := usualSize(msg[at:])
		if size == 0 {
			_, _, size = protowire.ConsumeField(msg[at:])
		}
		if end = at + size; size < 0 || end > len(msg) {
			return append(out[:start], msg...)
		}
		place := t.place[msg[at]]
		if place == 0 {
			continue
		}
		if kept < at {
			out = append(out, msg[kept:at]...)
		}
		run := &runs[place]
		if run.hi != at {
			if run.hi > 0 {
				out = append(out, msg[run.lo:run.hi]...)
			}
			run.lo = at
		}
		run.hi, kept = end, end
	}
	out = append(out, msg[kept:]...)
	for _, run := range runs[1:] {
		if run.hi > 0 {
			out = append(out, msg[run.lo:run.hi]...)
		}
	}
	return out
}

// usualSize returns the size that msg's first field states if it is of a usual kind, or else 0.
func usualSize(msg []byte) int {
	switch wireType := protowire.Type(msg[0] & 0x87); {
	case wireType == protowire.Fixed64Type:
		return 9
	case len(msg) < 2 || msg[1] >= 0x80:
		return 0
	case wireType == protowire.BytesType:
		return 2 + int(msg[1])
	case wireType == protowire.VarintType:
		return 2
	}
	return 0
}
