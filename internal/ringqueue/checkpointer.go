package ringqueue

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/otelcarrier/carrier/internal/vfs"
)

// MirrorSize returns the disk space that the mirror of a shard takes.
func MirrorSize(shardSize int) int64 {
	return vfs.Footprint(mirrorLength(uint64(shardSize - shardSize%cellSize)))
}

// Checkpoint writes to the mirrors what has been released, so that a crash does not bring it back.
func (r *Ring) Checkpoint() error {
	return r.eachMirror(func(s *shard, m *mirror) error { return m.writeCheckpoint(s) })
}

// Sync puts every published record, and a checkpoint, on the device. After it fails, the records
// published so far may be gone from the disk, and a later Sync does not bring them back.
func (r *Ring) Sync() error {
	return r.eachMirror(func(s *shard, m *mirror) error {
		return errors.Join(m.writeCheckpoint(s), m.sync(m.failures.Load()))
	})
}

// CloseMirrors closes the files. It is the checkpointer's last call.
func (r *Ring) CloseMirrors() error {
	return r.eachMirror(func(_ *shard, m *mirror) error { return m.file.Close() })
}

// DiskUsed returns the space that the mirrors take, and the space that the missing ones will need.
func (r *Ring) DiskUsed() (used, missing int64) {
	for _, s := range r.mirrored {
		if s.mirror.Load() != nil {
			used += MirrorSize(len(s.data))
		} else if r.set.FS != nil {
			missing += MirrorSize(len(s.data))
		}
	}
	for _, name := range r.litter {
		used += MirrorSize(int(name.capacity))
	}
	return used, missing
}

func (r *Ring) eachMirror(do func(*shard, *mirror) error) (err error) {
	for _, s := range r.mirrored {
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
	before, _ := r.DiskUsed()
	err = r.eachMirror(func(s *shard, m *mirror) error {
		if s.used() == 0 && !slices.Contains(r.shards, s) {
			_ = m.writeCheckpoint(s) // needed only if the removal fails, which is reported
			r.litter = append(r.litter, m.mirrorName)
		} else if _, err := r.set.FS.Stat(m.path); errors.Is(err, fs.ErrNotExist) {
			lost = true
		} else {
			return err
		}
		r.setMirror(s, nil)
		return m.file.Close()
	})
	r.mirrored = slices.DeleteFunc(r.mirrored, func(s *shard) bool { return !r.usable(s) && !slices.Contains(r.shards, s) })
	err = errors.Join(err, r.removeLitter())

	after, _ := r.DiskUsed()
	for _, s := range r.shards {
		if size := MirrorSize(len(s.data)); !r.usable(s) && after+size-before <= room {
			if failure := r.createMirror(s); failure != nil {
				return lost, errors.Join(err, failure)
			}
			after += size
		}
	}
	return lost, err
}

// setMirror also wakes a waiting producer, which may now find room, or find that no shard has a mirror.
func (r *Ring) setMirror(s *shard, m *mirror) {
	s.mirror.Store(m)
	notify(r.room)
}

func (r *Ring) createMirror(s *shard) error {
	if err := r.set.FS.MkdirAll(r.set.Dir); err != nil {
		return err
	}
	r.lastNumber++
	m, err := openMirror(r.set.FS, r.set.Dir, mirrorName{r.lastNumber, s.capacity(), rand.Uint32()}, vfs.Create)
	if err != nil {
		return err
	}
	if err := m.preallocate(); err != nil {
		r.litter = append(r.litter, m.mirrorName)
		return errors.Join(err, m.file.Close(), r.removeLitter())
	}
	r.setMirror(s, m)
	return nil
}

// removeLitter deletes mirrors only after they were closed, because Windows deletes no open file.
func (r *Ring) removeLitter() (err error) {
	r.litter = slices.DeleteFunc(r.litter, func(name mirrorName) bool {
		failure := r.set.FS.Remove(filepath.Join(r.set.Dir, name.String()))
		if failure == nil || errors.Is(failure, fs.ErrNotExist) {
			return true
		}
		err = errors.Join(err, failure)
		return false
	})
	return err
}
