package telemetry

import (
	"fmt"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/encoding/protowire"
)

// An envelope is a message around items: a resource's, a scope's, a metric's or a point type's.
type envelope struct {
	parent *envelope        // nil for the request
	field  protowire.Number // in the parent
	own    []byte           // its fields, less those that lead to items
	hash   ID               // of its own fields and those of its ancestors
}

// An item is an encoded span, data point or log record.
type item struct {
	in    *envelope
	field protowire.Number
	body  []byte
	id    ID
}

// The fields that lead from a request to its items, as a bit set for each depth.
var (
	// resource_spans, scope_spans, spans; and the same for logs.
	recordPath = []uint32{1 << 1, 1 << 2, 1 << 2}
	// resource_metrics, scope_metrics, metrics, one of the five point types, data_points.
	pointPath = []uint32{1 << 1, 1 << 2, 1 << 2, 1<<5 | 1<<7 | 1<<9 | 1<<10 | 1<<11, 1 << 1}
)

// walk visits the items of a request in order.
func walk(signal Signal, body []byte, visit func(item)) error {
	path := recordPath
	if signal == Metrics {
		path = pointPath
	}
	if err := new(envelope).open(body, path, visit); err != nil {
		return fmt.Errorf("scan %s: %w", signal, err)
	}
	return nil
}

func (e *envelope) open(message []byte, path []uint32, visit func(item)) error {
	leadsOn := func(field protowire.Number, kind protowire.Type) bool {
		return kind == protowire.BytesType && path[0]>>field&1 == 1
	}
	// Two passes, because an envelope's own fields may follow its items.
	for rest := message; len(rest) > 0; {
		field, kind, size := protowire.ConsumeField(rest)
		if size < 0 {
			return protowire.ParseError(size)
		}
		if !leadsOn(field, kind) {
			e.own = append(e.own, rest[:size]...)
		}
		rest = rest[size:]
	}
	if e.parent != nil {
		e.hash = e.parent.hashChild(e.field, xxhash.Sum64(e.own))
	}
	for rest := message; len(rest) > 0; {
		field, kind, size := protowire.ConsumeField(rest)
		if leadsOn(field, kind) {
			_, _, tagSize := protowire.ConsumeTag(rest)
			body, _ := protowire.ConsumeBytes(rest[tagSize:])
			if len(path) == 1 {
				visit(item{in: e, field: field, body: body, id: e.hashChild(field, hashItem(body))})
			} else if err := (&envelope{parent: e, field: field}).open(body, path[1:], visit); err != nil {
				return err
			}
		}
		rest = rest[size:]
	}
	return nil
}

func (e *envelope) hashChild(field protowire.Number, content uint64) ID {
	const odd = 0x9e3779b97f4a7c15 // multiplying keeps the depths apart
	return (e.hash+ID(field))*odd + ID(content)
}

// hashItem depends on the order within a repeated field, but not on the order of the fields, which means nothing.
func hashItem(body []byte) (sum uint64) {
	var seen [32]uint64 // by field number
	for len(body) > 0 {
		field, _, size := protowire.ConsumeField(body)
		if size < 0 {
			return sum + xxhash.Sum64(body)
		}
		slot := int(field) % len(seen)
		sum += xxhash.Sum64(body[:size]) * (2*seen[slot] + 1)
		seen[slot]++
		body = body[size:]
	}
	return sum
}

// assemble encodes items as one request, in which neighbours share the envelopes that they shared before.
// It overwrites items.
func assemble(items []item) []byte {
	// Each round wraps runs of siblings in their envelope, which becomes an item of the next round.
	for items[0].in.parent != nil {
		wrapped := items[:0]
		for rest := items; len(rest) > 0; {
			in, run := rest[0].in, 1
			for run < len(rest) && rest[run].in == in {
				run++
			}
			wrapped = append(wrapped, item{in: in.parent, field: in.field, body: join(in.own, rest[:run])})
			rest = rest[run:]
		}
		items = wrapped
	}
	return join(nil, items)
}

func join(own []byte, items []item) []byte {
	size := len(own)
	for _, it := range items {
		size += protowire.SizeTag(it.field) + protowire.SizeBytes(len(it.body))
	}
	message := append(make([]byte, 0, size), own...)
	for _, it := range items {
		message = protowire.AppendBytes(protowire.AppendTag(message, it.field, protowire.BytesType), it.body)
	}
	return message
}
