package memfs

import (
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
)

// What follows acts on the disk from outside any process: no hook runs, nothing is counted,
// and a change is durable at once. A path that must exist and does not is a panic.

// SetCapacity sets the footprint beyond which growth fails with ENOSPC. Overwrites need no space.
func (m *FS) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// Footprint returns the space in use: whole blocks for each file, deleted but open ones
// included, and one block for each directory but the root.
func (m *FS) Footprint() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used
}

// FootprintOf returns the space that one tree takes, or 0 if it does not exist.
func (m *FS) FootprintOf(path string) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.find(path)
	if err != nil {
		return 0
	}
	return n.footprint()
}

// Peak returns the highest Footprint since New or ResetPeak, across crashes.
func (m *FS) Peak() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.peak
}

// ResetPeak lowers Peak to Footprint.
func (m *FS) ResetPeak() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peak = m.used
}

// Handles returns how many files and locks the process holds open.
func (m *FS) Handles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.handles)
}

// Count returns how many operations of the given kinds, or of any if none is given, the process has begun.
func (m *FS) Count(of ...Kind) (n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for kind, count := range m.counts {
		if len(of) == 0 || slices.Contains(of, Kind(kind)) {
			n += count
		}
	}
	return n
}

// Files returns the sorted paths of the files in a tree, which need not exist.
func (m *FS) Files(dir string) (paths []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n, err := m.find(dir); err == nil {
		n.walk(dir, func(path string, _ *node) { paths = append(paths, path) })
	}
	slices.Sort(paths)
	return paths
}

func (n *node) walk(path string, visit func(path string, file *node)) {
	if !n.isDir() {
		visit(path, n)
	}
	for name, child := range n.entries {
		child.walk(filepath.Join(path, name), visit)
	}
}

func (m *FS) withFile(path string, create bool, use func(*node)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.findFile(path, create)
	if err != nil {
		panic(pathError(Open, path, err))
	}
	use(n)
}

// Bytes returns a copy of a file.
func (m *FS) Bytes(path string) (b []byte) {
	m.withFile(path, false, func(n *node) {
		b = make([]byte, n.size)
		n.read(b, 0)
	})
	return b
}

// SetBytes replaces the contents of a file, creating it if its directory exists.
func (m *FS) SetBytes(path string, b []byte) {
	m.withFile(path, true, func(n *node) {
		dir, name, _ := m.findParent(path)
		delete(dir.earlier, name)
		m.resize(n, int64(len(b)))
		n.syncedSize = n.size
		for i := range n.pages {
			data := clone(nil)
			copy(data[:], b[i*pageSize:])
			n.pages[i] = page{cached: data, synced: data}
		}
	})
}

// Flip inverts the bytes of a file in [offset, offset+length).
func (m *FS) Flip(path string, offset, length int64) {
	m.withFile(path, false, func(n *node) {
		for end := min(offset+length, n.size); offset < end; {
			from := offset % pageSize
			to := min(from+end-offset, pageSize)
			n.pages[offset/pageSize].edit(func(b []byte) {
				for i := from; i < to; i++ {
					b[i] ^= 0xff
				}
			})
			offset += to - from
		}
	})
}

// Truncate cuts a file, or extends it with zeros.
func (m *FS) Truncate(path string, size int64) {
	m.withFile(path, false, func(n *node) {
		m.resize(n, size)
		n.syncedSize = size
	})
}

// RemoveAll deletes a file or a tree, if it exists. Open handles go on working.
func (m *FS) RemoveAll(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if dir, name, err := m.findParent(path); err == nil && dir.entries[name] != nil {
		m.unlink(dir.entries[name])
		delete(dir.entries, name)
		delete(dir.earlier, name)
	}
}

// Fail returns a hook that fails every operation of the given kinds, or of any if none is given.
func Fail(err error, of ...Kind) Hook {
	return func(kind Kind, _ string) error {
		if len(of) == 0 || slices.Contains(of, kind) {
			return err
		}
		return nil
	}
}

// At returns a hook that runs another for one operation only: the nth from now, counted from 0.
func At(n int, hook Hook) Hook {
	var seen atomic.Int64
	return func(kind Kind, path string) error {
		if seen.Add(1) == int64(n)+1 {
			return hook(kind, path)
		}
		return nil
	}
}

// CrashAt returns a hook that ends the process at the nth operation from now, counted from 0.
func CrashAt(n int) Hook { return At(n, Fail(ErrCrashed)) }

// Hang holds every operation of the given kinds, or of any if none is given, until resume is
// called or the process ends. It replaces the hook.
func (m *FS) Hang(of ...Kind) (resume func()) {
	resumed := make(chan struct{})
	m.SetHook(func(kind Kind, _ string) error {
		if len(of) == 0 || slices.Contains(of, kind) {
			select {
			case <-resumed:
			case <-m.died:
			}
		}
		return nil
	})
	return sync.OnceFunc(func() { close(resumed) })
}
