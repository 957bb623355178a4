package otlpwire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of a log record that tell its time.
const (
	lineTime         protowire.Number = 1
	lineObservedTime protowire.Number = 11
)

// Period is when one resource's log records were written, by their own timestamps. The zero Period says nothing.
type Period struct {
	Resource uint32 // a hash that is the same in every process
	From, To int64  // in Unix nanoseconds
}

// PeriodSize is the size of a stored Period.
const PeriodSize = 4 + 8 + 8

// Append appends the period as docs/format.md gives it, or nothing for the zero Period.
func (p Period) Append(out []byte) []byte {
	if p == (Period{}) {
		return out
	}
	le := binary.LittleEndian
	return le.AppendUint64(le.AppendUint64(le.AppendUint32(out, p.Resource), uint64(p.From)), uint64(p.To))
}

// ParsePeriod undoes Append.
func ParsePeriod(stored []byte) Period {
	if len(stored) < PeriodSize {
		return Period{}
	}
	le := binary.LittleEndian
	return Period{le.Uint32(stored), int64(le.Uint64(stored[4:])), int64(le.Uint64(stored[12:]))}
}

// SamplePeriod estimates the period of the resource that some requests begin with. Only logs have one.
// To cost next to nothing, it reads only the first record of a request.
func SamplePeriod(s Signal, payloads ...[]byte) Period {
	if s != Logs {
		return Period{}
	}
	resource, first := firstLine(payloads[0])
	if first <= 0 {
		return Period{}
	}
	p := Period{crc32.ChecksumIEEE(resource), first, first}
	for _, payload := range slices.Backward(payloads[1:]) {
		if other, last := firstLine(payload); last > 0 && bytes.Equal(other, resource) {
			p.From, p.To = min(first, last), max(first, last)
			break
		}
	}
	return p
}

// firstLine returns the resource and the time of a request's first log record. The time is 0 if there is none.
func firstLine(request []byte) (resource []byte, time int64) {
	const resourceLogs, scopeLogs, logRecords = 1, 2, 2
	entry := firstBody(request, resourceLogs)
	line := firstBody(firstBody(entry, scopeLogs), logRecords)
	return firstBody(entry, entryResource), int64(cmp.Or(timeOf(line, lineTime), timeOf(line, lineObservedTime)))
}

func firstBody(msg []byte, wanted int) []byte {
	for len(msg) > 0 {
		number, body, rest := nextField(msg)
		if msg = rest; number == wanted {
			return body
		}
	}
	return nil
}
