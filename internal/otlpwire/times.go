package otlpwire

import (
	"cmp"
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// pointTime is the field time_unix_nano, in every kind of data point.
const pointTime protowire.Number = 3

// ByTime divides a part of a metrics request into runs of points that have one time, oldest first.
//
// A part that must be cut is best sent in this order. Prometheus stamps a resource's target_info with
// the times of the points that come with it, and so refuses a later request that has an earlier point.
func ByTime(part []byte) []Range {
	type run struct {
		Range
		time uint64
	}
	var runs []run
	next := 0
	requests[Metrics].eachItem(part, func(point []byte) {
		if time := timeOf(point, pointTime); next == 0 || runs[len(runs)-1].time != time {
			runs = append(runs, run{Range{Lo: next}, time})
		}
		next++
		runs[len(runs)-1].Hi = next
	})
	slices.SortStableFunc(runs, func(a, b run) int { return cmp.Compare(a.time, b.time) })
	ranges := make([]Range, len(runs))
	for i, r := range runs {
		ranges[i] = r.Range
	}
	return ranges
}

// eachItem visits the items of a message that count has accepted.
func (l *level) eachItem(msg []byte, visit func([]byte)) {
	if l == item {
		visit(msg)
		return
	}
	for f := range l.fields(msg) {
		if f.child {
			l.below.eachItem(f.body(), visit)
		}
	}
}

func timeOf(msg []byte, field protowire.Number) uint64 {
	for len(msg) > 0 {
		if len(msg) > 8 && uint64(msg[0]) == protowire.EncodeTag(field, protowire.Fixed64Type) {
			return binary.LittleEndian.Uint64(msg[1:])
		}
		_, _, msg = nextField(msg)
	}
	return 0
}
