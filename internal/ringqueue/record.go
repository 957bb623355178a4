package ringqueue

import (
	"encoding/binary"
	"math"

	"github.com/otelcarrier/carrier/internal/format"
)

// A record fills whole cells. Only its body can wrap around the shard's end.
//
//	header   0 header sum (4)   4 body sum (4)   8 position (8)   16 time (8)
//	        24 payload length (4)   28 items (4)   32 key length (2)   34 preface length (2)
//	body     key, preface, payload, then padding
//	preface  0 codec (1)   1 raw size (4)   5 note; only a compressed payload has a preface
//	trailer  0 sum (4)   4 items (4)   8 position (8)   16 record size (4)
//
// The trailer is written last, so it tells a record that was damaged from one that
// was never finished, and it keeps the item count when the header is lost.
const (
	cellSize    = 64
	headerSize  = 36
	trailerSize = 20
	prefaceSize = 5
)

// MaxKey is the length of the longest key.
const MaxKey = math.MaxUint16

var le = binary.LittleEndian

// Entry is what a producer puts. The ring copies it.
type Entry struct {
	Key     string
	Payload []byte
	Items   int
	Time    int64 // Unix nanoseconds
	// Codec is not zero if Payload is compressed. Only then are RawSize and Note kept.
	Codec   uint8
	RawSize int
	Note    []byte // a few bytes that tell of the payload without decompressing it
}

func recordSize(body uint64) uint64 {
	return (headerSize + body + trailerSize + cellSize - 1) / cellSize * cellSize
}

func (e *Entry) prefaceLen() int {
	if e.Codec == 0 {
		return 0
	}
	return prefaceSize + len(e.Note)
}

func (e *Entry) size() uint64 {
	return recordSize(uint64(len(e.Key) + e.prefaceLen() + len(e.Payload)))
}

// Record refers to a published record. It may be read from any goroutine until it is released.
type Record struct {
	shard            *shard
	position, offset uint64
}

// skip returns the place n bytes on, at most a lap. It spares the hot paths a division.
func (r Record) skip(n uint64) Record {
	r.position, r.offset = r.position+n, r.offset+n
	if r.offset >= r.shard.capacity() {
		r.offset -= r.shard.capacity()
	}
	return r
}

// halves returns the next n bytes: those before the shard's end, and those that wrap.
func (r Record) halves(n uint64) (front, back []byte) {
	data := r.shard.data
	stop := min(r.offset+n, uint64(len(data)))
	return data[r.offset:stop:stop], data[:r.offset+n-stop]
}

func (r Record) header() *[headerSize]byte { return (*[headerSize]byte)(r.shard.data[r.offset:]) }

func (r Record) keyLen() uint64     { return uint64(le.Uint16(r.header()[32:])) }
func (r Record) prefaceLen() uint64 { return uint64(le.Uint16(r.header()[34:])) }
func (r Record) bodyLen() uint64    { return r.keyLen() + r.prefaceLen() + uint64(r.Len()) }
func (r Record) size() uint64       { return recordSize(r.bodyLen()) }
func (r Record) preface() []byte    { return r.skip(headerSize + r.keyLen()).bytes(r.prefaceLen()) }

// Time returns the entry's time.
func (r Record) Time() int64 { return int64(le.Uint64(r.header()[16:])) }

// Len returns the length of the payload.
func (r Record) Len() int { return int(le.Uint32(r.header()[24:])) }

// Items returns the entry's item count.
func (r Record) Items() int { return int(le.Uint32(r.header()[28:])) }

// Key returns the entry's key, which the caller must not change or keep.
func (r Record) Key() []byte { return r.skip(headerSize).bytes(r.keyLen()) }

// Payload returns the entry's payload, which the caller must not change, or keep past the release.
func (r Record) Payload() []byte {
	return r.skip(headerSize + r.keyLen() + r.prefaceLen()).bytes(uint64(r.Len()))
}

// Codec returns the entry's codec.
func (r Record) Codec() uint8 {
	if r.prefaceLen() < prefaceSize {
		return 0
	}
	return r.preface()[0]
}

// RawSize returns the length of the payload before compression.
func (r Record) RawSize() int {
	if r.Codec() == 0 {
		return r.Len()
	}
	return int(le.Uint32(r.preface()[1:]))
}

// Note returns the entry's note, which the caller must not change or keep.
func (r Record) Note() []byte {
	if r.Codec() == 0 {
		return nil
	}
	return r.preface()[prefaceSize:]
}

// bytes returns the next n bytes. It copies them only if they wrap, as one record a lap does.
func (r Record) bytes(n uint64) []byte {
	front, back := r.halves(n)
	return append(front, back...)
}

// put copies bytes into claimed space, and returns the place after them.
func put[B string | []byte](at Record, b B) Record {
	copy(at.shard.data, b[copy(at.shard.data[at.offset:], b):])
	return at.skip(uint64(len(b)))
}

// fill copies an entry into claimed space.
func (r Record) fill(e *Entry) {
	h := r.header()
	le.PutUint64(h[8:], r.position)
	le.PutUint64(h[16:], uint64(e.Time))
	le.PutUint32(h[24:], uint32(len(e.Payload)))
	le.PutUint32(h[28:], uint32(e.Items))
	le.PutUint16(h[32:], uint16(len(e.Key)))
	le.PutUint16(h[34:], uint16(e.prefaceLen()))

	at := put(r.skip(headerSize), e.Key)
	if e.Codec != 0 {
		preface := [prefaceSize]byte{e.Codec}
		le.PutUint32(preface[1:], uint32(e.RawSize))
		at = put(put(at, preface[:]), e.Note)
	}
	put(at, e.Payload)
}

// sign adds the checksums and the trailer, which only recovery reads.
// The salt keeps a payload from posing as a record.
func (r Record) sign(salt uint32) {
	h := r.header()[:]
	le.PutUint32(h[4:], r.bodySum(salt))
	le.PutUint32(h, markSum(salt, h))
	t, _ := r.skip(r.size() - trailerSize).halves(trailerSize)
	le.PutUint32(t[4:], uint32(r.Items()))
	le.PutUint64(t[8:], r.position)
	le.PutUint32(t[16:], uint32(r.size()))
	le.PutUint32(t, markSum(salt, t))
}

func (r Record) bodySum(salt uint32) uint32 {
	front, back := r.skip(headerSize).halves(r.bodyLen())
	return format.Sum(format.Sum(salt, front), back)
}

// markSum is the checksum that a header, a trailer or a checkpoint starts with.
func markSum(salt uint32, mark []byte) uint32 { return format.Sum(salt, mark[4:]) }
