package ringqueue

import "github.com/otelcarrier/carrier/internal/vfs"

// A checkpoint says which records are released: all before the head, and each whose first
// cell, counted from the head, has its bit set. It also counts the items that are live up to
// the first unfinished record, so that damage which wipes out whole records has a known cost.
// Checkpoints go to two slots in turn, so that one torn by a crash leaves the one before.
//
//	0 sum (4)   4 bitmap length (4)   8 sequence (8)   16 head (8)   24 settled (8)
//	32 items (8)   40 bitmap
type checkpoint struct {
	sequence, head uint64
	settled, items uint64 // the unreleased records in [head, settled) hold this many items
	bitmap         []byte
}

const checkpointHeaderSize = 40

func checkpointSpace(capacity uint64) int64 {
	return vfs.Footprint(checkpointHeaderSize + int64(capacity/cellSize/8) + 1)
}

func (c checkpoint) releases(position uint64) bool {
	if position < c.head {
		return true
	}
	cell := (position - c.head) / cellSize
	return cell/8 < uint64(len(c.bitmap)) && c.bitmap[cell/8]&(1<<(cell%8)) != 0
}

// end returns a position beyond the start of every record that the checkpoint covers.
func (c checkpoint) end() uint64 {
	for cell := uint64(len(c.bitmap)) * 8; cell > 0; cell-- {
		if c.releases(c.head + (cell-1)*cellSize) {
			return max(c.head+cell*cellSize, c.settled)
		}
	}
	return c.settled
}

func (c checkpoint) encode(salt uint32) []byte {
	b := le.AppendUint32(make([]byte, 4, checkpointHeaderSize+len(c.bitmap)), uint32(len(c.bitmap)))
	for _, v := range [...]uint64{c.sequence, c.head, c.settled, c.items} {
		b = le.AppendUint64(b, v)
	}
	b = append(b, c.bitmap...)
	le.PutUint32(b, markSum(salt, b))
	return b
}

func parseCheckpoint(slot []byte, salt uint32) (c checkpoint, ok bool) {
	end := checkpointHeaderSize + uint64(le.Uint32(slot[4:]))
	if end > uint64(len(slot)) || le.Uint32(slot) != markSum(salt, slot[:end]) {
		return checkpoint{}, false
	}
	c = checkpoint{
		sequence: le.Uint64(slot[8:]), head: le.Uint64(slot[16:]), settled: le.Uint64(slot[24:]),
		items: le.Uint64(slot[32:]), bitmap: slot[checkpointHeaderSize:end],
	}
	return c, (c.head|c.settled)%cellSize == 0 && c.head <= c.settled && c.settled < maxPosition
}

// survey describes the shard as it is, while producers carry on. The caller holds s.mu.
func (s *shard) survey() checkpoint {
	head := s.head.Load()
	c := checkpoint{head: head, settled: head}
	for r, end := s.at(head), s.end(); r.position < end; {
		size, state := r.state()
		if size == 0 {
			break // the owner has not been past it, so nothing further on is released
		}
		if state == released || state == abandoned {
			cell := (r.position - head) / cellSize
			c.bitmap = append(c.bitmap, make([]byte, int(cell/8)+1-len(c.bitmap))...)
			c.bitmap[cell/8] |= 1 << (cell % 8)
		}
		if state != claimed && c.settled == r.position {
			if c.settled += size; state == published {
				c.items += uint64(r.Items())
			}
		}
		r = r.skip(size)
	}
	return c
}

// writeCheckpoint writes a checkpoint, unless the last one still holds. Only the checkpointer calls it.
func (m *mirror) writeCheckpoint(s *shard) error {
	s.mu.Lock()
	if s.releases == m.writtenReleases && s.end() == m.writtenEnd {
		s.mu.Unlock()
		return nil
	}
	c, releases := s.survey(), s.releases
	s.mu.Unlock()

	c.sequence = m.sequence + 1
	if _, err := m.file.WriteAt(c.encode(m.salt), checkpointOffset(m.capacity, c.sequence)); err != nil {
		return err
	}
	m.sequence, m.writtenReleases, m.writtenEnd = c.sequence, releases, c.settled
	return nil
}
