package otlpwire

import "google.golang.org/protobuf/encoding/protowire"

// A layout is an order of an item's fields that suits gzip. Protobuf allows any order, and pdata's
// mixes fields that items share with fields that differ in each. With the shared fields side by side, one
// match covers them all. zstd, which remembers its last distances, gains too little from a layout.
type layout struct {
	request *level
	// place says by a tag's first byte where its field goes in the item's tail, counted from 1.
	// The fields with no place stay in front, as they are.
	place [1 << 8]uint8
}

const (
	maxTail     = 7
	fixed64Size = 1 + 8 // with its tag
)

// layouts has no entry for logs: they are mostly text, which no order of fields helps.
var layouts = [len(Signals)]*layout{
	// Status, events, start time, trace id, parent id, end time, span id. A time ends in its high
	// bytes, so the start time's high bytes and the two ids that siblings share make one match.
	Traces: endingIn(Traces, 15, 11, 7, 1, 4, 8, 2),
	// The two times, then the value, or a histogram's count, buckets and sum.
	Metrics: endingIn(Metrics, 2, 3, 4, 6, 5),
}

// endingIn takes at most maxTail fields, whose tags must be of one byte.
func endingIn(s Signal, tail ...protowire.Number) *layout {
	y := &layout{request: requests[s]}
	for i, number := range tail {
		for wireType := range protowire.Fixed32Type + 1 {
			y.place[protowire.EncodeTag(number, wireType)] = uint8(i + 1)
		}
	}
	return y
}

// appendRequest appends a regular request, with its items laid out. That changes
// neither its size nor its meaning. What cannot be parsed stays as it is.
func (y *layout) appendRequest(out, payload []byte) []byte {
	out = append(out, payload...)
	y.arrange(out[len(out)-len(payload):], payload, y.request)
	return out
}

// arrange lays out the items in twin, which is a copy of msg.
func (y *layout) arrange(twin, msg []byte, l *level) {
	var end int
	for at := 0; at < len(msg); at = end {
		size, header, child := usualSize(msg[at:]), 2, protowire.Type(msg[at]&7) == protowire.BytesType && l.isChild(protowire.Number(msg[at]>>3))
		if size == 0 {
			f, err := l.firstField(msg[at:])
			if err != nil {
				return
			}
			size, header, child = len(f.raw), int(f.header), f.child
		}
		switch end = at + size; {
		case !child || end > len(msg):
		case l.below == item:
			y.arrangeItem(twin[at+header:end], msg[at+header:end])
		default:
			y.arrange(twin[at+header:end], msg[at+header:end], l.below)
		}
	}
}

// arrangeItem moves only the last run of each field, so the elements of a repeated one keep their order.
func (y *layout) arrangeItem(twin, msg []byte) {
	var tail [1 + maxTail]struct{ lo, hi int32 }
	var handled, written, end int
	for at := 0; at < len(msg); at = end {
		size := usualSize(msg[at:])
		if size == 0 {
			_, _, size = protowire.ConsumeField(msg[at:])
		}
		if end = at + size; size < 0 || end > len(msg) {
			copy(twin, msg)
			return
		}
		place := y.place[msg[at]]
		if place == 0 {
			continue
		}
		run := &tail[place]
		if int(run.hi) != at {
			if run.hi > 0 {
				written += copy(twin[written:], msg[run.lo:run.hi])
			}
			run.lo = int32(at)
		}
		if handled < at {
			written += copy(twin[written:], msg[handled:at])
		}
		run.hi, handled = int32(end), end
	}
	written += copy(twin[written:], msg[handled:])
	for i := 1; written < len(msg); i++ {
		if run := tail[i]; run.hi-run.lo == fixed64Size { // needs no call
			*(*[fixed64Size]byte)(twin[written:]) = [fixed64Size]byte(msg[run.lo:])
			written += fixed64Size
		} else if run.hi > 0 {
			written += copy(twin[written:], msg[run.lo:run.hi])
		}
	}
}

// usualSize returns the size that msg's first field states if it is of a usual kind, or else 0.
// Unlike protowire's functions it is inlined, which halves the cost of an item.
func usualSize(msg []byte) int {
	const longTag = 0x80 // left in wireType, so that a tag of several bytes matches no case
	switch wireType := protowire.Type(msg[0] & (longTag | 7)); {
	case wireType == protowire.Fixed64Type:
		return fixed64Size
	case len(msg) < 2 || msg[1] >= 0x80:
		return 0
	case wireType == protowire.BytesType:
		return 2 + int(msg[1])
	case wireType == protowire.VarintType:
		return 2
	}
	return 0
}
