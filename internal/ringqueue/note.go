package ringqueue

import "github.com/otelcarrier/carrier/internal/vfs"

// A note says which records are released: all before the head, and each whose first
// cell, counted from the head, has its bit set. It also counts the items that are live up to
// the first unfinished record, so that damage which wipes out whole records has a known cost.
// Notes go to two slots in turn, so that one torn by a crash leaves the one before.
//
//	0 sum (4)   4 bitmap length (4)   8 sequence (8)   16 head (8)   24 settled (8)
//	32 items (8)   40 bitmap
type note struct {
	sequence, head uint64
	settled, items uint64 // the unreleased records in [head, settled) hold this many items
	bitmap         []byte
}

const noteHeaderSize = 40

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

// end returns a position beyond the start of every record that the note speaks of.
func (n note) end() uint64 {
	for cell := uint64(len(n.bitmap)) * 8; cell > 0; cell-- {
		if n.releases(n.head + (cell-1)*cellSize) {
			return max(n.head+cell*cellSize, n.settled)
		}
	}
	return n.settled
}

func (n note) encode(salt uint32) []byte {
	b := le.AppendUint32(make([]byte, 4, noteHeaderSize+len(n.bitmap)), uint32(len(n.bitmap)))
	for _, v := range [...]uint64{n.sequence, n.head, n.settled, n.items} {
		b = le.AppendUint64(b, v)
	}
	b = append(b, n.bitmap...)
	le.PutUint32(b, markSum(salt, b))
	return b
}

func parseNote(slot []byte, salt uint32) (n note, ok bool) {
	end := noteHeaderSize + uint64(le.Uint32(slot[4:]))
	if end > uint64(len(slot)) || le.Uint32(slot) != markSum(salt, slot[:end]) {
		return note{}, false
	}
	n = note{le.Uint64(slot[8:]), le.Uint64(slot[16:]), le.Uint64(slot[24:]), le.Uint64(slot[32:]), slot[noteHeaderSize:end]}
	return n, (n.head|n.settled)%cellSize == 0 && n.head <= n.settled && n.settled < maxPosition
}

// survey describes the shard as it is, while producers carry on. The caller holds s.mu.
func (s *shard) survey() note {
	head := s.head.Load()
	n := note{head: head, settled: head}
	for r, end := s.at(head), s.end(); r.position < end; {
		size, state := r.state()
		if size == 0 {
			break // the owner has not been past it, so nothing further on is released
		}
		if state == released || state == abandoned {
			cell := (r.position - head) / cellSize
			n.bitmap = append(n.bitmap, make([]byte, int(cell/8)+1-len(n.bitmap))...)
			n.bitmap[cell/8] |= 1 << (cell % 8)
		}
		if state != claimed && n.settled == r.position {
			if n.settled += size; state == published {
				n.items += uint64(r.Items())
			}
		}
		r = r.skip(size)
	}
	return n
}

// note writes a note, unless the last one still holds. Only the keeper calls it.
func (m *mirror) note(s *shard) error {
	s.mu.Lock()
	if s.releases == m.notedReleases && s.end() == m.notedEnd {
		s.mu.Unlock()
		return nil
	}
	n, releases := s.survey(), s.releases
	s.mu.Unlock()

	n.sequence = m.sequence + 1
	if _, err := m.file.WriteAt(n.encode(m.salt), noteOffset(m.capacity, n.sequence)); err != nil {
		return err
	}
	m.sequence, m.notedReleases, m.notedEnd = n.sequence, releases, n.settled
	return nil
}
