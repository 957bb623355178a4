package otlpwire

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// level describes one kind of message on the way from a request down to its
// items. Its children are the fields that lead there; all its other fields,
// known or not, are its envelope. The nil level is an item, which is opaque.
type level struct {
	children uint64 // a bit for each field's number
	below    *level
}

// via returns the level whose children are the given fields, each holding an l.
func (l *level) via(children ...protowire.Number) *level {
	above := &level{below: l}
	for _, number := range children {
		above.children |= 1 << number
	}
	return above
}

func (l *level) isChild(number protowire.Number) bool { return l.children>>uint32(number)&1 != 0 }

var (
	item *level

	// requests has each signal's nesting, written from the item outwards.
	requests = [...]*level{
		// spans, scope_spans, resource_spans
		Traces: item.via(2).via(2).via(1),
		// data_points; gauge, sum, histogram, exponential_histogram or summary;
		// metrics, scope_metrics, resource_metrics
		Metrics: item.via(1).via(5, 7, 9, 10, 11).via(2).via(2).via(1),
		// log_records, scope_logs, resource_logs
		Logs: item.via(2).via(2).via(1),
		// samples, profiles, scope_profiles, resource_profiles
		Profiles: item.via(2).via(2).via(2).via(1),
	}

	// wholeProfiles is a profiles request that stops short of the samples.
	wholeProfiles = item.via(2).via(2).via(1)
)

// Count returns the number of items in a request: spans, data points, log
// records or profile samples. Profiles without any sample count as one item.
// It checks the request's framing, but not what is inside items and envelopes.
func Count(s Signal, payload []byte) (int, error) {
	if int(s) >= len(requests) {
		return 0, fmt.Errorf("unknown signal %d", s)
	}
	n, err := requests[s].count(payload)
	if err != nil {
		return 0, malformedRequest(s, err)
	}
	if s == Profiles && n == 0 {
		return min(must(wholeProfiles.count(payload)), 1), nil
	}
	return n, nil
}

func malformedRequest(s Signal, err error) error {
	return fmt.Errorf("malformed %s request: %w", s, err)
}

func (l *level) count(msg []byte) (int, error) {
	if l == item {
		return 1, nil
	}
	total := 0
	for len(msg) > 0 {
		f, err := l.firstField(msg)
		if err != nil {
			return 0, err
		}
		if f.child {
			n, err := l.below.count(f.body())
			if err != nil {
				return 0, err
			}
			total += n
		}
		msg = msg[len(f.raw):]
	}
	return total, nil
}

// field is one field of a message.
type field struct {
	raw    []byte // all of it, from the tag on
	number protowire.Number
	header uint8 // of a child: the size of its tag and length
	child  bool
}

func (f field) body() []byte { return f.raw[f.header:] }

func (l *level) firstField(msg []byte) (field, error) {
	number, wireType, tagSize := protowire.ConsumeTag(msg)
	if tagSize < 0 {
		return field{}, protowire.ParseError(tagSize)
	}
	if !l.isChild(number) {
		size := protowire.ConsumeFieldValue(number, wireType, msg[tagSize:])
		if size < 0 {
			return field{}, fmt.Errorf("field %d: %w", number, protowire.ParseError(size))
		}
		return field{raw: msg[:tagSize+size], number: number}, nil
	}
	if wireType != protowire.BytesType {
		return field{}, fmt.Errorf("field %d: wire type %d is not that of a message", number, wireType)
	}
	body, size := protowire.ConsumeBytes(msg[tagSize:])
	if size < 0 {
		return field{}, fmt.Errorf("field %d: %w", number, protowire.ParseError(size))
	}
	raw := msg[:tagSize+size]
	return field{raw: raw, number: number, header: uint8(len(raw) - len(body)), child: true}, nil
}

// fields yields the fields of a message that count has accepted.
func (l *level) fields(msg []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(msg) > 0 {
			f := must(l.firstField(msg))
			if !yield(f) {
				return
			}
			msg = msg[len(f.raw):]
		}
	}
}

// enclose turns out[start:] into the body of a field.
func enclose(out []byte, start int, number protowire.Number) []byte {
	header := make([]byte, 0, 2*binary.MaxVarintLen64)
	header = protowire.AppendTag(header, number, protowire.BytesType)
	header = protowire.AppendVarint(header, uint64(len(out)-start))
	return slices.Insert(out, start, header...)
}
