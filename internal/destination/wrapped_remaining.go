package destination

import (
	"errors"
	"hash/maphash"
	"slices"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// itemPaths gives, for each level of a request, the fields that lead down to its items.
var itemPaths = map[otlpwire.Signal][][]protowire.Number{
	otlpwire.Traces:  {{1}, {2}, {2}},                         // resource, scope, span
	otlpwire.Logs:    {{1}, {2}, {2}},                         // resource, scope, log record
	otlpwire.Metrics: {{1}, {2}, {2}, {5, 7, 9, 10, 11}, {1}}, // resource, scope, metric, its kind, point
}

var fingerprintSeed = maphash.MakeSeed()

// remaining locates in req the items that err reports as failed. It returns nil, which has the whole
// request sent again, unless each of them is found unchanged under its own resource and scope.
func remaining(req Request, err error) []otlpwire.Range {
	failedBody := failedPart(req.Signal, err)
	if len(failedBody) == 0 {
		return nil
	}
	failed, ok := appendFingerprints(nil, failedBody, itemPaths[req.Signal], 0)
	sent, sentOK := appendFingerprints(nil, req.Body, itemPaths[req.Signal], 0)
	if !ok || !sentOK || len(failed) >= len(sent) {
		return nil
	}
	// Items that are equal in every respect can stand in for each other.
	wanted := make(map[uint64]int, len(failed))
	for _, item := range failed {
		wanted[item]++
	}
	var ranges []otlpwire.Range
	found := 0
	for i, item := range sent {
		if wanted[item] == 0 {
			continue
		}
		wanted[item]--
		found++
		if last := len(ranges) - 1; last >= 0 && ranges[last].Hi == i {
			ranges[last].Hi++
		} else {
			ranges = append(ranges, otlpwire.Range{Lo: i, Hi: i + 1})
		}
	}
	if found < len(failed) {
		return nil
	}
	return ranges
}

// failedPart returns the encoded data that err carries, if any. Unlike errors.As it does not
// look into joined errors: the siblings of such an error stand for items that it does not list.
func failedPart(signal otlpwire.Signal, err error) (body []byte) {
	for ; err != nil && body == nil; err = errors.Unwrap(err) {
		switch part := err.(type) { //nolint:errorlint // See above.
		case consumererror.Traces:
			if signal == otlpwire.Traces && part.Data() != (ptrace.Traces{}) {
				body, _ = new(ptrace.ProtoMarshaler).MarshalTraces(part.Data())
			}
		case consumererror.Metrics:
			if signal == otlpwire.Metrics && part.Data() != (pmetric.Metrics{}) {
				body, _ = new(pmetric.ProtoMarshaler).MarshalMetrics(part.Data())
			}
		case consumererror.Logs:
			if signal == otlpwire.Logs && part.Data() != (plog.Logs{}) {
				body, _ = new(plog.ProtoMarshaler).MarshalLogs(part.Data())
			}
		}
	}
	return body
}

// appendFingerprints appends a hash of each item in message, in order. The hash covers the item and
// everything that encloses it, other than its siblings; enclosing is that of the levels above.
func appendFingerprints(items []uint64, message []byte, path [][]protowire.Number, enclosing uint64) ([]uint64, bool) {
	if len(path) == 0 {
		return append(items, mix(enclosing, maphash.Bytes(fingerprintSeed, message))), true
	}
	type child struct {
		number protowire.Number
		body   []byte
	}
	var children []child
	var own uint64 // a sum, because the order of fields has no meaning
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, false
		}
		if kind == protowire.BytesType && slices.Contains(path[0], number) {
			_, _, tagSize := protowire.ConsumeTag(message)
			body, _ := protowire.ConsumeBytes(message[tagSize:])
			children = append(children, child{number, body})
		} else {
			own += maphash.Bytes(fingerprintSeed, message[:size])
		}
		message = message[size:]
	}
	enclosing = mix(enclosing, own)
	for _, c := range children {
		var ok bool
		if items, ok = appendFingerprints(items, c.body, path[1:], mix(enclosing, uint64(c.number))); !ok {
			return nil, false
		}
	}
	return items, true
}

func mix(a, b uint64) uint64 { return maphash.Comparable(fingerprintSeed, [2]uint64{a, b}) }
