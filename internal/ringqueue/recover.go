package ringqueue

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// maxPosition is beyond any real position, and far enough from closedBit for any sum.
const maxPosition = 1 << 62

// Inspect visits the unreleased records in a directory's mirrors, holding one mirror in
// memory at a time, and returns the damage that it found. It changes nothing. Beside a
// running ring, a record that is written while it reads can look damaged once.
func Inspect(fsys vfs.FS, dir string, visit func(Record)) ([]format.Damage, error) {
	return loadMirrors(fsys, dir, vfs.Read, func(s *shard, _ bool) {
		s.drain(visit)
		_ = s.mirror.Load().file.Close() // it was only read
	})
}

// adoptMirrors fills r.kept with a shard for each mirror, oldest first. The newest take
// puts again if they have the right size. The others are only drained, and come first.
func (r *Ring) adoptMirrors() ([]format.Damage, error) {
	if r.set.FS == nil {
		return nil, nil
	}
	damage, err := loadMirrors(r.set.FS, r.set.Dir, vfs.Write, func(s *shard, whole bool) {
		r.kept, r.shards = append(r.kept, s), append(r.shards, s)
		r.number = max(r.number, s.mirror.Load().number)
		if !whole || len(s.data) != r.set.ShardSize {
			r.shards = nil
		}
	})
	r.shards = slices.Clone(r.shards[max(len(r.shards)-r.set.Shards, 0):])
	return damage, err
}

func loadMirrors(fsys vfs.FS, dir string, mode vfs.Mode, use func(s *shard, whole bool)) (damage []format.Damage, err error) {
	files, err := fsys.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		name, ok := parseMirrorName(file.Name)
		if !ok || file.Dir {
			continue
		}
		m, err := openMirror(fsys, dir, name, mode)
		if err != nil {
			return damage, err
		}
		s, found, err := m.load()
		if err != nil {
			return damage, errors.Join(err, m.file.Close())
		}
		damage = append(damage, found...)
		use(s, file.Size == mirrorLength(name.capacity))
	}
	return damage, nil
}

// load rebuilds the shard that a mirror copied.
func (m *mirror) load() (*shard, []format.Damage, error) {
	front := make([]byte, dataOffset(m.capacity))
	if err := vfs.Salvage(m.file, front, 0); err != nil {
		return nil, nil, err
	}
	if _, err := format.CheckPreamble(m.path, front); err != nil {
		return nil, nil, err
	}
	var latest note
	for slot := range uint64(2) {
		n, ok := parseNote(front[noteOffset(m.capacity, slot):][:noteSpace(m.capacity)], m.salt)
		if ok && n.sequence >= latest.sequence {
			latest = n
		}
	}
	m.sequence = latest.sequence

	s := newShard(m.capacity)
	s.mirror.Store(m)
	if err := vfs.Salvage(m.file, s.data, int64(len(front))); err != nil {
		return nil, nil, err
	}
	return s, m.restore(s, latest), nil
}

// trace is a header or a trailer that holds its checksum: evidence of a claim.
type trace struct {
	position, size  uint64
	items           int
	header, trailer bool
}

// traces finds every claim that left a mark, in order. A crash leaves holes where producers
// had claimed and not yet written, so no record is found by way of the one before it.
func (m *mirror) traces(s *shard) []trace {
	var found []trace
	add := func(t trace) {
		if t.position%cellSize == 0 && t.position < maxPosition && t.size <= m.capacity {
			found = append(found, t)
		}
	}
	for offset := uint64(0); offset < m.capacity; offset += cellSize {
		cell := s.data[offset:][:cellSize]
		if r := (Record{s, le.Uint64(cell[8:])}); s.offset(r.position) == offset && le.Uint32(cell) == headerSum(m.salt, cell) {
			add(trace{position: r.position, size: r.size(), items: r.Items(), header: true})
		}
		const at = cellSize - trailerSize
		if t := cell[at:]; le.Uint32(t) == trailerSum(m.salt, offset+at, t) {
			position := le.Uint64(t[8:])
			size := s.offset(offset+m.capacity-s.offset(position)) + cellSize
			add(trace{position: position, size: size, items: int(le.Uint32(t[4:])), trailer: true})
		}
	}
	slices.SortFunc(found, func(a, b trace) int { return cmp.Compare(a.position, b.position) })
	merged := found[:0]
	for _, t := range found {
		if last := len(merged) - 1; last >= 0 && merged[last].position == t.position && merged[last].size == t.size {
			merged[last].header = merged[last].header || t.header
			merged[last].trailer = merged[last].trailer || t.trailer
		} else {
			merged = append(merged, t)
		}
	}
	return merged
}

// restore publishes the live records where they lie, and marks all between them abandoned.
func (m *mirror) restore(s *shard, latest note) (damage []format.Damage) {
	traces := m.traces(s)
	// The tail lies beyond every mark, so that none is ever taken for a new record's.
	tail := latest.end()
	for _, t := range traces {
		tail = max(tail, t.position+t.size)
	}
	// A claim up to the tail proves that all one lap before it was released, noted or not.
	head := max(latest.head, tail-min(tail, m.capacity))
	s.head.Store(head)
	s.tail.Store(tail)
	s.cursor = head

	abandon := func(from, to uint64) {
		if from < to {
			s.setState(from, to-from, abandoned)
		}
	}
	next := head
	for _, t := range traces {
		r := Record{s, t.position}
		switch {
		case t.position < next || latest.releases(t.position):
		case t.header && le.Uint32(r.header()[4:]) == r.bodySum(m.salt):
			abandon(next, t.position)
			s.setState(t.position, t.size, published)
			next = t.position + t.size
		case t.trailer:
			offset := dataOffset(m.capacity) + int64(s.offset(t.position))
			damage = append(damage, format.Damage{Path: m.path, Offset: offset, Items: t.items})
		}
	}
	abandon(next, tail)
	return damage
}
