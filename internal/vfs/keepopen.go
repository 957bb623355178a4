package vfs

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"
)

// KeepOpen is a file system whose readers of a file share one descriptor, which stays open for
// the next. The kernel reads ahead by descriptor, so a cold file that is read in pieces
// costs far less that way.
type KeepOpen struct {
	FS
	// Limit is how many files stay open without a reader.
	Limit int
	// Patience is how long Remove waits for a file's readers.
	Patience time.Duration

	mu    sync.Mutex
	files []*keptFile // all that are open or opening, the least recently asked for first
}

type keptFile struct {
	File
	owner          *KeepOpen
	path           string
	err            error // of opening it
	opened, closed chan struct{}

	// Under the owner's lock, which is never held across I/O.
	readers int
	retired bool // it takes no more readers, and the last one closes it
}

// Open implements FS.
func (k *KeepOpen) Open(path string, mode Mode) (File, error) {
	if mode != Read {
		return k.FS.Open(path, mode)
	}
	f, isNew := k.join(path)
	if isNew {
		if f.File, f.err = k.FS.Open(path, Read); f.err != nil {
			f.retire()
		}
		close(f.opened)
	}
	if <-f.opened; f.err != nil {
		_ = f.Close() // never fails
		return nil, f.err
	}
	return f, nil
}

func (k *KeepOpen) join(path string) (f *keptFile, isNew bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	i := slices.IndexFunc(k.files, func(f *keptFile) bool { return f.path == path && !f.retired })
	if i < 0 {
		f = &keptFile{owner: k, path: path, opened: make(chan struct{}), closed: make(chan struct{})}
	} else {
		f = k.files[i]
		k.files = slices.Delete(k.files, i, i+1)
	}
	f.readers++
	k.files = append(k.files, f)
	return f, i < 0
}

// Remove implements FS. It waits for the file's readers, because until they leave it keeps its space.
func (k *KeepOpen) Remove(path string) error {
	patience, cancel := context.WithTimeout(context.Background(), k.Patience)
	defer cancel()
	awaitClose := func() {
		for _, f := range k.retire(func(f *keptFile) bool { return f.path == path }) {
			select {
			case <-f.closed:
			case <-patience.Done():
			}
		}
	}
	awaitClose() // Windows removes no open file
	defer awaitClose()
	return k.FS.Remove(path)
}

// Forget closes every file, or has its last reader do so. One that was deleted by other means is then missed.
func (k *KeepOpen) Forget() { k.retire(func(*keptFile) bool { return true }) }

func (k *KeepOpen) retire(match func(*keptFile) bool) (retired []*keptFile) {
	defer k.closeSpare()
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, f := range k.files {
		if match(f) {
			f.retired, retired = true, append(retired, f)
		}
	}
	return retired
}

// closeSpare closes the files without a reader that are retired or beyond the limit.
func (k *KeepOpen) closeSpare() {
	for f := k.takeSpare(); f != nil; f = k.takeSpare() {
		if f.err == nil {
			_ = f.File.Close() // it was only read
		}
		k.mu.Lock()
		k.files = slices.DeleteFunc(k.files, func(other *keptFile) bool { return other == f })
		k.mu.Unlock()
		close(f.closed)
	}
}

func (k *KeepOpen) takeSpare() *keptFile {
	k.mu.Lock()
	defer k.mu.Unlock()
	unused := 0
	for _, f := range slices.Backward(k.files) {
		if f.readers > 0 {
			continue
		}
		if unused++; f.retired || unused > k.Limit {
			f.readers, f.retired = 1, true // the caller
			return f
		}
	}
	return nil
}

func (f *keptFile) retire() { f.owner.retire(func(other *keptFile) bool { return other == f }) }

// ReadAt retires a descriptor that fails, since a new one may not: a network file system's can go stale.
func (f *keptFile) ReadAt(b []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(b, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		f.retire()
	}
	return n, err
}

func (f *keptFile) Close() error {
	f.owner.mu.Lock()
	f.readers--
	f.owner.mu.Unlock()
	f.owner.closeSpare()
	return nil
}
