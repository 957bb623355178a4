package logstore

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// A stored batch stands alone: damage elsewhere, the preamble included, does not affect it.
//
//	 0 header sum (4)   4 body sum (4)   8 sequence (8)   16 oldest (8)   24 newest (8)
//	32 items (4)   36 raw size (4)   40 body length (4)   44 key length (2)   46 note length (2)
//	48 signal (1)   49 codec (1)   50 key, note, body
//
// The header sum covers the key and the note. Both sums are seeded with the segment's
// identity and the batch's offset, so bytes that turn up anywhere else are not believed.
const fixedSize = 50

// MaxText is the length of the longest key or note.
const MaxText = math.MaxUint16

var le = binary.LittleEndian

// Meta describes a batch. The log itself reads only Items, which is at least 1.
type Meta struct {
	Key            string // its lane
	Note           string // free text, such as why it is a dead letter; Append cuts it to MaxText
	Signal, Codec  uint8
	Items, RawSize int
	Oldest, Newest int64 // when its items were accepted, in Unix nanoseconds
}

// Batch is what Append stores.
type Batch struct {
	Meta
	Body []byte
}

func (b Batch) check() error {
	if b.Items < 1 || b.RawSize < 0 || max(b.Items, b.RawSize, len(b.Body)) > math.MaxInt32 || len(b.Key) > MaxText {
		return fmt.Errorf("a batch of %d items, %d bytes (%d raw) and a key of %d bytes cannot be stored",
			b.Items, len(b.Body), b.RawSize, len(b.Key))
	}
	return nil
}

// Cost returns the most that appending the batch adds to Usage.Disk, beside an empty log's Overhead.
func (b Batch) Cost() int64 {
	return vfs.Footprint(format.PreambleSize+b.headerSize()+int64(len(b.Body))) + directoryEntrySize
}

func (m Meta) headerSize() int64 { return int64(fixedSize + len(m.Key) + len(m.Note)) }

// Entry refers to the items [Lo, Hi) of a stored batch. Narrowing that range gives an entry too.
type Entry struct {
	Meta
	Lo, Hi   int
	BodySize int

	dir     string
	segment segmentName
	offset  int64
	first   int64 // the batch's first item, counted from the segment's
	bodySum uint32
}

// Segment returns the number of the entry's segment.
func (e Entry) Segment() uint64 { return e.segment.number }

// SameBatch reports whether two entries refer to one batch.
func (e Entry) SameBatch(other Entry) bool {
	return e.segment == other.segment && e.offset == other.offset
}

// Before reports whether the entry's batch was appended before another's.
func (e Entry) Before(other Entry) bool {
	return e.segment.number < other.segment.number || e.segment == other.segment && e.offset < other.offset
}

func (e Entry) interval() interval { return interval{e.first + int64(e.Lo), e.first + int64(e.Hi)} }
func (e Entry) end() int64         { return e.offset + e.headerSize() + int64(e.BodySize) }

func (e Entry) appendHeader(b []byte) []byte {
	start := len(b)
	b = le.AppendUint32(append(b, 0, 0, 0, 0), e.bodySum)
	b = le.AppendUint64(b, e.segment.first+uint64(e.first))
	b = le.AppendUint64(le.AppendUint64(b, uint64(e.Oldest)), uint64(e.Newest))
	b = le.AppendUint32(le.AppendUint32(le.AppendUint32(b, uint32(e.Items)), uint32(e.RawSize)), uint32(e.BodySize))
	b = le.AppendUint16(le.AppendUint16(b, uint16(len(e.Key))), uint16(len(e.Note)))
	b = append(append(append(b, e.Signal, e.Codec), e.Key...), e.Note...)
	le.PutUint32(b[start:], format.Sum(e.segment.seed(e.offset), b[start+4:]))
	return b
}

// maxSegmentItems is beyond any segment's count, and a tiny share of all sequences.
const maxSegmentItems = 1 << 40

// headerLength returns the length of the header that b seems to start with, or 0.
// It is cheap enough to try at every byte of a damaged stretch.
func (n segmentName) headerLength(b []byte) int {
	if len(b) < fixedSize || le.Uint64(b[8:])-n.first >= maxSegmentItems {
		return 0
	}
	return fixedSize + int(le.Uint16(b[44:])) + int(le.Uint16(b[46:]))
}

// parseHeader reads the header that b starts with, which lies at the given offset.
func (n segmentName) parseHeader(b []byte, offset int64) (e Entry, ok bool) {
	length := n.headerLength(b)
	if length == 0 || length > len(b) || le.Uint32(b) != format.Sum(n.seed(offset), b[4:length]) {
		return Entry{}, false
	}
	keyEnd := fixedSize + int(le.Uint16(b[44:]))
	e = Entry{
		Key: string(b[fixedSize:keyEnd]), Note: string(b[keyEnd:length]),
		Signal: b[48], Codec: b[49],
		Items: int(le.Uint32(b[32:])), RawSize: int(le.Uint32(b[36:])),
		Oldest: int64(le.Uint64(b[16:])), Newest: int64(le.Uint64(b[24:])),
		BodySize: int(le.Uint32(b[40:])),
		segment:  n, offset: offset, first: int64(le.Uint64(b[8:]) - n.first), bodySum: le.Uint32(b[4:]),
	}
	e.Hi = e.Items
	return e, e.Items > 0 && e.BodySize >= 0
}
