package ringqueue

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/otelcarrier/carrier/internal/vfs"
)

// MirrorSize returns the disk space that the mirror of a shard takes.
func MirrorSize(shardSize int) int64 {
	return vfs.Footprint(mirrorLength(uint64(shardSize - shardSize%cellSize)))
}

// Checkpoint notes in the mirrors what has been released, so that a crash does not bring it back.
func (r *Ring) Checkpoint() error {
	return r.eachMirror(func(s *shard, m *mirror) error { return m.note(s) })
}

// Sync puts every published record, and the last checkpoint, on the device.
func (r *Ring) Sync() error {
	return r.eachMirror(func(_ *shard, m *mirror) error { return m.sync(m.failures.Load()) })
}

// CloseMirrors closes the files. It is the keeper's last call.
func (r *Ring) CloseMirrors() error {
	return r.eachMirror(func(_ *shard, m *mirror) error { return m.file.Close() })
}

// DiskUsed returns the space that the mirrors take, and the space that those still missing will.
func (r *Ring) DiskUsed() (used, missing int64) {
	for _, s := range r.kept {
		if s.mirror.Load() != nil {
			used += MirrorSize(len(s.data))
		} else if r.set.FS != nil {
			missing += MirrorSize(len(s.data))
		}
	}
	return used, missing
}

func (r *Ring) eachMirror(do func(*shard, *mirror) error) (err error) {
	for _, s := range r.kept {
		if m := s.mirror.Load(); m != nil {
			err = errors.Join(err, do(s, m))
		}
	}
	return err
}

// Repair brings the files in line with the ring. It removes drained mirrors of another
// geometry, and creates those that are missing, as far as room bytes of disk allow.
//
// Writes to a deleted file succeed, so only this call notices one. It then reports lost:
// the records published so far are no longer on disk.
func (r *Ring) Repair(room int64) (lost bool, err error) {
	err = r.eachMirror(func(s *shard, m *mirror) error {
		drained := s.used() == 0 && !slices.Contains(r.shards, s)
		var gone error
		if drained {
			gone = r.set.FS.Remove(m.path)
		} else if _, gone = r.set.FS.Stat(m.path); gone == nil {
			return nil
		}
		if gone != nil && !errors.Is(gone, fs.ErrNotExist) {
			return gone
		}
		lost = lost || !drained
		room += MirrorSize(len(s.data))
		s.mirror.Store(nil)
		return m.file.Close()
	})
	r.kept = slices.DeleteFunc(r.kept, func(s *shard) bool {
		return s.mirror.Load() == nil && !slices.Contains(r.shards, s)
	})
	for _, s := range r.shards {
		if r.usable(s) || room < MirrorSize(len(s.data)) {
			continue
		}
		r.number++
		m, createErr := createMirror(r.set.FS, r.set.Dir, r.number, s.capacity())
		if createErr != nil {
			return lost, errors.Join(err, createErr)
		}
		room -= MirrorSize(len(s.data))
		s.mirror.Store(m)
		signal(r.room)
	}
	return lost, err
}
