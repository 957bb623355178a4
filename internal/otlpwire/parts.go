package otlpwire

import (
	"hash/maphash"

	"google.golang.org/protobuf/encoding/protowire"
)

// Part is one ResourceSpans, ResourceMetrics or ResourceLogs entry of a request.
type Part struct {
	// Start and End bound the part's bytes in the request. Those bytes are a request too.
	Start, End int
	Items      int
	// Source is a hash of the part's resource. It is never 0, and means nothing to another process.
	//
	// Resources with a service.instance.id are one source if they agree in that, service.name and
	// service.namespace, because Prometheus takes them for one target. Other resources are one
	// source if they have the same attributes, in any order.
	Source uint64
}

// Parts returns a request's parts, in order. Each has items, and together they cover the payload:
// an entry without items, or an unknown field, joins the next part, or else the last. A request
// without items has no parts. A request of profiles is one part, and all of them have one source.
//
// Parts fails exactly when Count does.
func Parts(s Signal, payload []byte) ([]Part, error) {
	if int(s) >= len(requests) || !s.Divisible() {
		items, err := Count(s, payload)
		if items == 0 {
			return nil, err
		}
		return []Part{{End: len(payload), Items: items, Source: sourceOf(nil)}}, nil
	}
	var parts []Part
	request, start := requests[s], 0
	for end := 0; end < len(payload); {
		f, err := request.firstField(payload[end:])
		if err != nil {
			return nil, malformedRequest(s, err)
		}
		if end += len(f.raw); !f.child {
			continue
		}
		items, err := request.below.count(f.body())
		if err != nil {
			return nil, malformedRequest(s, err)
		}
		if items > 0 {
			parts, start = append(parts, Part{start, end, items, sourceOf(f.body())}), end
		}
	}
	if len(parts) > 0 {
		parts[len(parts)-1].End = len(payload)
	}
	return parts, nil
}

// The fields that lead from an entry to its resource's attributes. They are the same in every signal.
const (
	entryResource      = 1
	resourceAttributes = 1
	attributeKey       = 1
	attributeValue     = 2
)

var sourceSeed = maphash.MakeSeed()

// source holds sums of the hashes of a resource's attributes. A sum does not depend on their order.
type source struct {
	all, service uint64
	hasInstance  bool
}

// sourceOf returns the Source of a request's entry.
func sourceOf(entry []byte) uint64 {
	var s source
	for len(entry) > 0 {
		number, body, rest := nextField(entry)
		if entry = rest; number == entryResource {
			s.addResource(body)
		}
	}
	if s.hasInstance {
		return max(s.service, 1)
	}
	return max(s.all, 1)
}

func (s *source) addResource(resource []byte) {
	for len(resource) > 0 {
		number, body, rest := nextField(resource)
		switch number {
		case resourceAttributes:
			s.addAttribute(body)
		case unparsable:
			s.all += maphash.Bytes(sourceSeed, body)
		}
		resource = rest
	}
}

func (s *source) addAttribute(attribute []byte) {
	var key, value []byte
	for rest := attribute; len(rest) > 0; {
		number, body, after := nextField(rest)
		switch rest = after; number {
		case attributeKey:
			key = body
		case attributeValue:
			value = body
		case unparsable:
			value = attribute
		}
	}
	// Multiplying binds the value to its key. The factor is odd, so that it loses none of the value's bits.
	hash := maphash.Bytes(sourceSeed, value) * (maphash.Bytes(sourceSeed, key) | 1)
	s.all += hash
	switch string(key) {
	case "service.instance.id":
		s.service, s.hasInstance = s.service+hash, true
	case "service.name", "service.namespace":
		s.service += hash
	}
}

// unparsable is no field's number.
const unparsable = 0

// nextField takes the first field off msg, which is not empty. Only a length-delimited field has
// a body. If msg does not start with a field, the number is unparsable and the body is all of msg.
func nextField(msg []byte) (number int, body, rest []byte) {
	if size := usualSize(msg); size > 0 && size <= len(msg) && protowire.Type(msg[0]&7) == protowire.BytesType {
		return int(msg[0] >> 3), msg[2:size], msg[size:]
	}
	n, wireType, size := protowire.ConsumeField(msg)
	if size < 0 {
		return unparsable, msg, nil
	}
	if wireType == protowire.BytesType {
		_, _, tagSize := protowire.ConsumeTag(msg)
		body, _ = protowire.ConsumeBytes(msg[tagSize:])
	}
	return int(n), body, msg[size:]
}
