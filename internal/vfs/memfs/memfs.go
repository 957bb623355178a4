// Package memfs is an in-memory vfs.FS for tests, which can fail, hang, fill up and crash.
//
// An FS is one process's view of a disk. Kill and PowerLoss end that process and return the
// next one's view. What a crash keeps is drawn from the seed, so a test that calls in the
// same order sees the same disk. Relative and absolute paths share one root.
package memfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"github.com/otelcarrier/carrier/internal/vfs"
)

// ErrCrashed is what every call of a dead process fails with. A Hook returns it to crash.
var ErrCrashed = errors.New("the process has crashed")

// Kind is a kind of operation.
type Kind uint8

// The kinds of operation.
const (
	Open   Kind = iota // with vfs.Read or vfs.Write
	Create             // Open with vfs.Create
	Mkdir
	Remove
	List
	Stat
	SyncDir
	Lock
	Read
	Write
	Sync
	Close
	kinds
)

func (k Kind) String() string {
	return [kinds]string{"open", "create", "mkdir", "remove", "list", "stat", "syncdir", "lock", "read", "write", "sync", "close"}[k]
}

// Hook runs before each operation, on the caller's goroutine and with no lock held, so it
// may be called concurrently and may block. An error fails the operation. ErrCrashed also
// ends the process there, after which the test calls Kill or PowerLoss for the next one.
type Hook func(kind Kind, path string) error

// FS is one process's view of a disk.
type FS struct {
	*disk
	hook    Hook
	dead    bool
	died    chan struct{}
	handles map[*file]struct{}
	writing []*write // those that are inside the hook
	counts  [kinds]int
}

var _ vfs.FS = (*FS)(nil)

// disk is what outlives a process. Its mutex guards the processes too.
type disk struct {
	mu                   sync.Mutex
	rng                  *rand.Rand
	root                 *node
	last                 *FS
	used, peak, capacity int64
}

// New returns the first process on an empty disk of unlimited capacity.
func New(seed uint64) *FS {
	return (&disk{rng: rand.New(rand.NewPCG(seed, 0)), root: newDir(), capacity: math.MaxInt64}).boot()
}

func (d *disk) boot() *FS {
	d.last = &FS{disk: d, died: make(chan struct{}), handles: map[*file]struct{}{}}
	return d.last
}

// SetHook replaces the hook; nil removes it. The next process starts without one.
func (m *FS) SetHook(hook Hook) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = hook
}

// begin counts an operation and runs the hook. It is called with the lock held.
func (m *FS) begin(kind Kind, path string) (err error) {
	if !m.dead {
		m.counts[kind]++
		err = m.runHook(kind, path)
	}
	if m.dead || errors.Is(err, ErrCrashed) {
		m.die()
		return ErrCrashed
	}
	return err
}

func (m *FS) runHook(kind Kind, path string) error {
	hook := m.hook
	if hook == nil {
		return nil
	}
	m.mu.Unlock()
	defer m.mu.Lock()
	return hook(kind, path)
}

// do runs one operation on a path.
func (m *FS) do(kind Kind, path string, op func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.begin(kind, path)
	if err == nil {
		err = op()
	}
	return pathError(kind, path, err)
}

func pathError(kind Kind, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: kind.String(), Path: path, Err: err}
}

// Open implements vfs.FS.
func (m *FS) Open(path string, mode vfs.Mode) (f vfs.File, err error) {
	kind := Open
	if mode == vfs.Create {
		kind = Create
	}
	err = m.do(kind, path, func() error {
		n, err := m.findFile(path, mode == vfs.Create)
		if err == nil {
			f = m.newHandle(&file{node: n, path: path, writable: mode != vfs.Read})
		}
		return err
	})
	return f, err
}

// Lock implements vfs.FS. The lock counts as an open handle.
func (m *FS) Lock(path string) (lock io.Closer, err error) {
	err = m.do(Lock, path, func() error {
		n, err := m.findFile(path, true)
		if err != nil {
			return err
		}
		if n.locked {
			return vfs.ErrLocked
		}
		n.locked = true
		lock = m.newHandle(&file{node: n, path: path, lock: true})
		return nil
	})
	return lock, err
}

// MkdirAll implements vfs.FS.
func (m *FS) MkdirAll(path string) error {
	return m.do(Mkdir, path, func() error {
		dir := m.root
		for name := range elements(path) {
			if dir.entries[name] == nil {
				if m.capacity-m.used < vfs.BlockSize {
					return syscall.ENOSPC
				}
				m.charge(vfs.BlockSize)
				dir.entries[name] = newDir()
				delete(dir.earlier, name)
			}
			if dir = dir.entries[name]; !dir.isDir() {
				return syscall.ENOTDIR
			}
		}
		return nil
	})
}

// Remove implements vfs.FS.
func (m *FS) Remove(path string) error {
	return m.do(Remove, path, func() error {
		dir, name, err := m.findParent(path)
		switch {
		case err != nil:
			return err
		case dir.entries[name] == nil:
			return fs.ErrNotExist
		case len(dir.entries[name].entries) > 0:
			return syscall.ENOTEMPTY
		}
		m.unlink(dir.entries[name])
		dir.setEntry(name, nil)
		return nil
	})
}

// List implements vfs.FS.
func (m *FS) List(path string) (infos []vfs.Info, err error) {
	err = m.do(List, path, func() error {
		dir, err := m.findDir(path)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(dir.entries)) {
			infos = append(infos, dir.entries[name].describe(name))
		}
		return nil
	})
	return infos, err
}

// Stat implements vfs.FS.
func (m *FS) Stat(path string) (info vfs.Info, err error) {
	err = m.do(Stat, path, func() error {
		n, err := m.find(path)
		if err == nil {
			info = n.describe(path)
		}
		return err
	})
	return info, err
}

// SyncDir implements vfs.FS.
func (m *FS) SyncDir(path string) error {
	return m.do(SyncDir, path, func() error {
		dir, err := m.findDir(path)
		if err == nil {
			clear(dir.earlier)
		}
		return err
	})
}
