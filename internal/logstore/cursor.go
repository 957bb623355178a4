package logstore

import (
	"encoding/binary"

	"github.com/otelcarrier/carrier/internal/format"
)

// The cursor is overwritten in place and never synced: losing it costs only duplicates.
//
//	preamble │ sum (4) │ length (4) │ for each segment listed, as uvarints:
//	number, first, previous, items, closed (0 or 1), interval count, and each done interval's lo and hi
//
// It lists the segments that are partly done, and those whose item count no later name gives.
const (
	cursorName       = "cursor"
	cursorHeaderSize = format.PreambleSize + 8
	maxCursorSize    = 16 << 20
)

// progress is what the cursor says of one segment.
type progress struct {
	items  int64
	closed bool // the count is final
	done   intervals
}

// resume applies the cursor to a segment whose items were counted by name, or else measured.
func (s *segment) resume(p progress, counted bool) {
	s.exact = counted || p.closed
	// Items that the cursor knows and the file lacks are kept, to be reported as damage.
	var missing intervals
	if !counted {
		missing.add(interval{s.items, p.items})
		if p.closed {
			s.items = min(s.items, p.items) // the rest is an append that failed
		}
	}
	// A cursor that calls items done which are not there is not believed about those that are.
	if len(p.done) > 0 && p.done[len(p.done)-1].hi > s.items {
		missing, p.done = missing.without(p.done), nil
	}
	s.items += missing.count()
	s.done, s.unread = p.done, intervals{{0, s.items}}.without(p.done)
}

func (l *Log) encodeCursor() []byte {
	b := append(format.Preamble(format.Version), make([]byte, 8)...)
	for i, s := range l.segments {
		if len(s.done) == 0 && l.counted(i) {
			continue
		}
		closed := uint64(1)
		if s == l.active {
			closed = 0
		}
		for _, v := range [...]uint64{s.number, s.first, s.previous, uint64(s.items), closed, uint64(len(s.done))} {
			b = binary.AppendUvarint(b, v)
		}
		for _, iv := range s.done {
			b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(iv.lo)), uint64(iv.hi))
		}
	}
	return sealCursor(b)
}

// sealCursor fills in the length and the sum.
func sealCursor(b []byte) []byte {
	le.PutUint32(b[cursorHeaderSize-4:], uint32(len(b)-cursorHeaderSize))
	le.PutUint32(b[format.PreambleSize:], format.Sum(0, b[cursorHeaderSize-4:]))
	return b
}

// parseCursor returns nil for a cursor that is not sound in every way.
func parseCursor(b []byte) map[segmentName]progress {
	if len(b) < cursorHeaderSize {
		return nil
	}
	end := cursorHeaderSize + uint64(le.Uint32(b[cursorHeaderSize-4:]))
	if end > uint64(len(b)) || le.Uint32(b[format.PreambleSize:]) != format.Sum(0, b[cursorHeaderSize-4:end]) {
		return nil
	}
	b = b[cursorHeaderSize:end]
	sound := true
	next := func() uint64 {
		v, n := binary.Uvarint(b)
		b, sound = b[max(n, 0):], sound && n > 0
		return v
	}
	listed := map[segmentName]progress{}
	for sound && len(b) > 0 {
		name, items := segmentName{next(), next(), next()}, next()
		sound = sound && items < maxSegmentItems
		p := progress{items: int64(items), closed: next() == 1}
		for n, from := next(), uint64(0); sound && n > 0; n-- {
			lo, hi := next(), next()
			sound = sound && from <= lo && lo < hi && hi <= items
			p.done, from = append(p.done, interval{int64(lo), int64(hi)}), hi+1
		}
		listed[name] = p
	}
	if !sound {
		return nil
	}
	return listed
}
