package otlpwire

import (
	"bytes"
	"cmp"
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

// SamplePeriod estimates the period of the resource that some requests of logs begin with.
// To cost next to nothing, it reads only the first record of a request.
func SamplePeriod(payloads ...[]byte) Period {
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
