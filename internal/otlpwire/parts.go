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
		return []Part{{End: len(payload), Items: items, Source: source{}.hash()}}, nil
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
		items, from, err := request.below.scanEntry(f.body())
		if err != nil {
			return nil, malformedRequest(s, err)
		}
		if items > 0 {
			parts, start = append(parts, Part{start, end, items, from.hash()}), end
		}
	}
	if len(parts) > 0 {
		parts[len(parts)-1].End = len(payload)
	}
	return parts, nil
}

// The fields that lead from an entry to its resource's attributes. They are the same in every signal.
const (
	entryResource      protowire.Number = 1
	resourceAttributes protowire.Number = 1
	attributeKey       protowire.Number = 1
	attributeValue     protowire.Number = 2
)

// scanEntry counts the items of a request's entry, and finds their source.
func (l *level) scanEntry(entry []byte) (items int, from source, err error) {
	for len(entry) > 0 {
		f, err := l.firstField(entry)
		if err != nil {
			return 0, source{}, err
		}
		if f.child {
			n, err := l.below.count(f.body())
			if err != nil {
				return 0, source{}, err
			}
			items += n
		} else if f.number == entryResource {
			_, resource, _ := nextField(f.raw)
			from.addResource(resource)
		}
		entry = entry[len(f.raw):]
	}
	return items, from, nil
}

var sourceSeed = maphash.MakeSeed()

// source holds sums of the hashes of a resource's attributes. A sum does not depend on their order.
type source struct {
	all, service uint64
	hasInstance  bool
}

func (s source) hash() uint64 {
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
const unparsable protowire.Number = 0

// nextField takes the first field off msg, which is not empty. Only a length-delimited field has
// a body. If msg does not start with a field, the number is unparsable and the body is all of msg.
func nextField(msg []byte) (number protowire.Number, body, rest []byte) {
	if size := usualSize(msg); size > 0 && size <= len(msg) && protowire.Type(msg[0]&7) == protowire.BytesType {
		return protowire.Number(msg[0] >> 3), msg[2:size], msg[size:]
	}
	number, wireType, size := protowire.ConsumeField(msg)
	if size < 0 {
		return unparsable, msg, nil
	}
	if wireType == protowire.BytesType {
		_, _, tagSize := protowire.ConsumeTag(msg)
		body, _ = protowire.ConsumeBytes(msg[tagSize:])
	}
	return number, body, msg[size:]
}
