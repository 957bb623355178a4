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
	return loadMirrors(Settings{FS: fsys, Dir: dir}, vfs.Read, func(s *shard, _ bool) {
		s.drain(visit)
		_ = s.mirror.Load().file.Close() // it was only read
	})
}

// adoptMirrors fills r.mirrored with a shard for each mirror, oldest first. The newest
// shards take puts again if they have the right size. The older ones are only drained.
func (r *Ring) adoptMirrors() ([]format.Damage, error) {
	if r.set.FS == nil {
		return nil, nil
	}
	damage, err := loadMirrors(r.set, vfs.Write, func(s *shard, whole bool) {
		r.mirrored, r.shards = append(r.mirrored, s), append(r.shards, s)
		r.lastNumber = max(r.lastNumber, s.mirror.Load().number)
		if !whole || len(s.data) != r.set.ShardSize {
			r.shards = nil
		}
	})
	r.shards = slices.Clone(r.shards[max(len(r.shards)-r.set.Shards, 0):])
	return damage, err
}

func loadMirrors(set Settings, mode vfs.Mode, use func(s *shard, whole bool)) (damage []format.Damage, err error) {
	files, err := set.FS.List(set.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		name, ok := parseMirrorName(file.Name)
		if !ok || file.Dir {
			continue
		}
		m, err := openMirror(set.FS, set.Dir, name, mode)
		if errors.Is(err, fs.ErrNotExist) {
			continue // removed since the listing, by a ring that runs beside Inspect
		}
		if err != nil {
			return damage, err
		}
		s, found, err := m.load(set.Heap)
		if err != nil {
			return damage, errors.Join(err, m.file.Close())
		}
		damage = append(damage, found...)
		use(s, file.Size == mirrorLength(name.capacity))
	}
	return damage, nil
}

// load rebuilds the shard that a mirror copied.
func (m *mirror) load(heap *HeapShare) (*shard, []format.Damage, error) {
	front := make([]byte, dataOffset(m.capacity))
	if err := vfs.Salvage(m.file, front, 0); err != nil {
		return nil, nil, err
	}
	if _, err := format.CheckPreamble(m.path, front); err != nil {
		return nil, nil, err
	}
	var latest checkpoint
	for slot := range uint64(2) {
		n, ok := parseCheckpoint(front[checkpointOffset(m.capacity, slot):][:checkpointSpace(m.capacity)], m.salt)
		if ok && n.sequence >= latest.sequence {
			latest = n
		}
	}
	m.sequence = latest.sequence

	s, err := heap.allocate(m.capacity)
	if err != nil {
		return nil, nil, err
	}
	s.mirror.Store(m)
	if err := vfs.Salvage(m.file, s.data, int64(len(front))); err != nil {
		return nil, nil, err
	}
	return s, m.restore(s, latest), nil
}

// mark is a header or a trailer that holds its checksum: evidence of a claim.
type mark struct {
	position, size  uint64
	items           int
	header, trailer bool
}

// marks finds every claim that left a mark, in order. A crash leaves holes where producers
// had claimed and not yet written, so no record is found by way of the one before it.
func (m *mirror) marks(s *shard) []mark {
	var found []mark
	// A mark counts if it lies where it says that it does, and holds its checksum.
	add := func(k mark, at, offset uint64, signed []byte) {
		if k.position < maxPosition && (k.position|k.size)%cellSize == 0 && k.size > 0 && k.size <= m.capacity &&
			(k.position+at)%m.capacity == offset && le.Uint32(signed) == markSum(m.salt, signed) {
			found = append(found, k)
		}
	}
	for offset := uint64(0); offset < m.capacity; offset += cellSize {
		header, trailer := s.data[offset:][:headerSize], s.data[offset+cellSize-trailerSize:][:trailerSize]
		r := Record{s, le.Uint64(header[8:]), offset}
		add(mark{position: r.position, size: r.size(), items: r.Items(), header: true}, 0, offset, header)
		size := uint64(le.Uint32(trailer[16:]))
		add(mark{position: le.Uint64(trailer[8:]), size: size, items: int(le.Uint32(trailer[4:])), trailer: true}, size-cellSize, offset, trailer)
	}
	slices.SortFunc(found, func(a, b mark) int { return cmp.Compare(a.position, b.position) })
	merged := found[:0]
	for _, k := range found {
		if last := len(merged) - 1; last >= 0 && merged[last].position == k.position && merged[last].size == k.size {
			merged[last].header = merged[last].header || k.header
			merged[last].trailer = merged[last].trailer || k.trailer
		} else {
			merged = append(merged, k)
		}
	}
	return merged
}

// restore publishes the live records where they lie, and marks all between them abandoned.
func (m *mirror) restore(s *shard, latest checkpoint) (damage []format.Damage) {
	marks := m.marks(s)
	// The tail lies beyond every mark, so that an old mark is never taken for a new record's.
	tail := latest.end()
	for _, k := range marks {
		tail = max(tail, k.position+k.size)
	}
	// Space is claimed only when free, so all that lies a lap before the tail was released, checkpoint or not.
	head := max(latest.head, tail-min(tail, m.capacity))
	s.reset(head, tail)

	// Each released or damaged record starts an abandoned stretch of its own, so that the next
	// checkpoint sets its bit again.
	next := head
	abandonUpTo := func(position uint64) {
		if next < position {
			s.at(next).setState(position-next, abandoned)
		}
		next = position
	}
	// Items that the checkpoint counted and no mark accounts for are lost too. They are reported
	// at the first gap between marks.
	missing, gap := int64(latest.items), head
	for _, k := range marks {
		if k.position < next {
			continue
		}
		abandonUpTo(k.position)
		switch r := s.at(k.position); {
		case latest.releases(k.position):
			k.items = 0
		case k.header && le.Uint32(r.header()[4:]) == r.bodySum(m.salt):
			r.setState(k.size, published)
			next += k.size
		case k.trailer:
			damage = append(damage, m.damage(r, k.items))
		default:
			continue // never finished, unless the checkpoint counted it
		}
		if k.position < latest.settled {
			missing -= int64(k.items)
		}
		if k.position == gap {
			gap += k.size
		}
	}
	abandonUpTo(tail)
	// If the head has moved past the checkpoint's, the missing items may simply have been released.
	if missing > 0 && head == latest.head {
		damage = append(damage, m.damage(s.at(gap), int(missing)))
	}
	return damage
}

func (m *mirror) damage(at Record, items int) format.Damage {
	return format.Damage{Path: m.path, Offset: dataOffset(m.capacity) + int64(at.offset), Items: items}
}
