package ringqueue

import (
	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// A note says which records are released: all before the head, and each whose first
// cell, counted from the head, has its bit set. Notes go to two slots in turn, so that
// one torn by a crash leaves the one before.
//
//	0 sum (4)   4 bitmap length (4)   8 sequence (8)   16 head (8)   24 bitmap
type note struct {
	sequence, head uint64
	bitmap         []byte
}

const noteHeaderSize = 24

func noteSpace(capacity uint64) int64 {
	return vfs.Footprint(noteHeaderSize + int64(capacity/cellSize/8) + 1)
}

func (n note) releases(position uint64) bool {
	if position < n.head {
		return true
	}
	cell := (position - n.head) / cellSize
	return cell/8 < uint64(len(n.bitmap)) && n.bitmap[cell/8]&(1<<(cell%8)) != 0
}

// end returns a position beyond the start of every record that the note names.
func (n note) end() uint64 {
	for cell := uint64(len(n.bitmap)) * 8; cell > 0; cell-- {
		if n.releases(n.head + (cell-1)*cellSize) {
			return n.head + cell*cellSize
		}
	}
	return n.head
}

func parseNote(slot []byte, salt uint32) (n note, ok bool) {
	length := uint64(le.Uint32(slot[4:]))
	if length > uint64(len(slot)-noteHeaderSize) || le.Uint32(slot) != format.Sum(salt, slot[4:noteHeaderSize+length]) {
		return note{}, false
	}
	n = note{le.Uint64(slot[8:]), le.Uint64(slot[16:]), slot[noteHeaderSize:][:length]}
	return n, n.head%cellSize == 0 && n.head < maxPosition
}

// note writes the shard's releases, while the owner and the producers carry on.
//
// The walk can be overtaken and read the words of a later lap. It then errs only about
// positions that the head has passed, which are released whatever it says.
func (m *mirror) note(s *shard) error {
	releases := s.releases.Load()
	if releases == m.noted {
		return nil
	}
	head := s.head.Load()
	b := append(m.scratch[:0], make([]byte, noteHeaderSize)...)
	for position, end := head, min(s.releasedEnd.Load(), head+s.capacity()); position < end; {
		size, state := s.state(position)
		if size == 0 {
			break
		}
		if state == released {
			cell := (position - head) / cellSize
			b = append(b, make([]byte, noteHeaderSize+int(cell/8)+1-len(b))...)
			b[len(b)-1] |= 1 << (cell % 8)
		}
		position += size
	}
	m.scratch = b
	le.PutUint32(b[4:], uint32(len(b)-noteHeaderSize))
	le.PutUint64(b[8:], m.sequence+1)
	le.PutUint64(b[16:], head)
	le.PutUint32(b, format.Sum(m.salt, b[4:]))
	if _, err := m.file.WriteAt(b, noteOffset(m.capacity, m.sequence+1)); err != nil {
		return err
	}
	m.sequence++
	m.noted = releases
	return nil
}
