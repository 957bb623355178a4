package ringqueue

import (
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// mirror is a shard's file:
//
//	preamble (one block) │ checkpoint │ checkpoint │ a copy of the shard's data
//
// All that is needed to read it stands in its name, where damage to its bytes cannot reach.
type mirror struct {
	mirrorName
	fs   vfs.FS
	path string
	file vfs.File

	// The checkpointer's: what the last checkpoint said.
	sequence, writtenReleases, writtenEnd uint64

	// Group commit: one sync runs at a time, and serves everyone who asked before it began.
	mu                sync.Mutex
	syncEnded         sync.Cond
	started, finished uint64
	listed            bool // the directory has been synced; only the running sync uses it
	failure           error
	failures          atomic.Uint64
}

type mirrorName struct {
	number   uint64 // later mirrors have higher ones
	capacity uint64
	salt     uint32
}

const mirrorPattern = "%08d-%d-%08x.mirror"

func (n mirrorName) String() string { return fmt.Sprintf(mirrorPattern, n.number, n.capacity, n.salt) }

func parseMirrorName(name string) (n mirrorName, ok bool) {
	_, err := fmt.Sscanf(name, "%d-%d-%x.mirror", &n.number, &n.capacity, &n.salt)
	return n, err == nil && n.String() == name && n.capacity > 0 && n.capacity <= MaxShardSize && n.capacity%cellSize == 0
}

func checkpointOffset(capacity, sequence uint64) int64 {
	return vfs.BlockSize + int64(sequence%2)*checkpointSpace(capacity)
}
func dataOffset(capacity uint64) int64   { return vfs.BlockSize + 2*checkpointSpace(capacity) }
func mirrorLength(capacity uint64) int64 { return dataOffset(capacity) + int64(capacity) }

func openMirror(fsys vfs.FS, dir string, name mirrorName, mode vfs.Mode) (*mirror, error) {
	m := &mirror{mirrorName: name, fs: fsys, path: filepath.Join(dir, name.String())}
	m.syncEnded.L = &m.mu
	var err error
	m.file, err = fsys.Open(m.path, mode)
	return m, err
}

// preallocate writes the whole file, so that later writes need no free space and
// later syncs no change of metadata.
//
// Linux caches a large write as one unit, and counts all of it as written once any byte changes.
// So the part that light traffic rewrites is written a block at a time.
func (m *mirror) preallocate() error {
	chunk := make([]byte, 256<<10)
	copy(chunk, format.Preamble(format.Version))
	for offset, size, length := int64(0), int64(vfs.BlockSize), mirrorLength(m.capacity); offset < length; offset += size {
		if offset >= dataOffset(m.capacity)+4*rewindFrom {
			size = int64(len(chunk))
		}
		if _, err := m.file.WriteAt(chunk[:min(size, length-offset)], offset); err != nil {
			return err
		}
		clear(chunk[:format.PreambleSize])
	}
	return m.sync(0)
}

// write copies a claimed record to the file. Any producer may call it.
func (m *mirror) write(record Record, durably bool) error {
	failures := m.failures.Load()
	record.sign(m.salt)
	base := dataOffset(m.capacity)
	front, back := record.halves(record.size())
	_, err := m.file.WriteAt(front, base+int64(record.offset))
	if err == nil && len(back) > 0 {
		_, err = m.file.WriteAt(back, base)
	}
	if err == nil && durably {
		err = m.sync(failures)
	}
	return err
}

// sync returns once a sync that began after the call has ended. It fails if any sync has
// failed since the caller read m.failures, because a failed sync may discard the caller's bytes.
func (m *mirror) sync(failures uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for needed := m.started + 1; m.finished < needed; {
		if m.started > m.finished {
			m.syncEnded.Wait()
			continue
		}
		m.started++
		m.mu.Unlock()
		err := m.syncFile()
		m.mu.Lock()
		m.finished++
		if err != nil {
			m.failure = err
			m.failures.Add(1)
		}
		m.syncEnded.Broadcast()
	}
	if m.failures.Load() != failures {
		return m.failure
	}
	return nil
}

// syncFile also syncs the directory, once: the process that created the file may have died before it did.
func (m *mirror) syncFile() error {
	err := m.file.Sync()
	if err == nil && !m.listed {
		err = m.fs.SyncDir(filepath.Dir(m.path))
		m.listed = err == nil
	}
	return err
}
