package memfs

import (
	"io"
	"io/fs"
	"slices"
	"syscall"
)

// file is a handle, or a held lock.
type file struct {
	fs                     *FS
	node                   *node
	path                   string
	writable, lock, closed bool
}

type write struct {
	node   *node
	data   []byte
	offset int64
}

func (m *FS) newHandle(f *file) *file {
	f.fs = m
	f.node.handles++
	m.handles[f] = struct{}{}
	return f
}

func (f *file) begin(kind Kind) error {
	if err := f.fs.begin(kind, f.path); err != nil || !f.closed {
		return err
	}
	return fs.ErrClosed
}

func (f *file) ReadAt(b []byte, offset int64) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.begin(Read); err != nil {
		return 0, pathError(Read, f.path, err)
	}
	if n := f.node.read(b, offset); n < len(b) {
		return n, io.EOF
	}
	return len(b), nil
}

func (f *file) WriteAt(b []byte, offset int64) (int, error) {
	m := f.fs
	m.mu.Lock()
	defer m.mu.Unlock()
	if !f.writable {
		return 0, pathError(Write, f.path, syscall.EBADF)
	}
	if m.hook != nil && !f.closed {
		w := &write{f.node, b, offset}
		m.writing = append(m.writing, w)
		defer func() { m.writing = slices.DeleteFunc(m.writing, func(other *write) bool { return other == w }) }()
	}
	if err := f.begin(Write); err != nil {
		return 0, pathError(Write, f.path, err)
	}
	if n := m.write(f.node, b, offset); n < len(b) {
		return n, pathError(Write, f.path, syscall.ENOSPC)
	}
	return len(b), nil
}

func (f *file) Sync() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	err := f.begin(Sync)
	if !f.closed {
		f.node.sync(err == nil)
	}
	return pathError(Sync, f.path, err)
}

func (f *file) Uncache(offset int64) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if !f.closed {
		f.node.uncache(offset)
	}
}

// Close gives up the handle even when the hook fails it.
func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	err := f.begin(Close)
	f.release()
	return pathError(Close, f.path, err)
}

func (f *file) release() {
	if f.closed {
		return
	}
	f.closed = true
	delete(f.fs.handles, f)
	n := f.node
	n.locked = n.locked && !f.lock
	if n.handles--; n.handles == 0 && n.unlinked {
		f.fs.charge(-n.footprint())
	}
}
