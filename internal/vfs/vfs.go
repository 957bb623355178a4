// Package vfs is the small file system that the mirror and the log are written
// against, so that tests can tear, fail and reorder what a real disk would.
package vfs

import (
	"errors"
	"io"
)

// FS is a file system. Its errors match fs.ErrNotExist and the like, and name the path.
//
// After a power loss, only bytes covered by a File.Sync and directory entries
// covered by a SyncDir are sure to exist.
type FS interface {
	// Open opens a file. A file that it creates is private to the owner.
	Open(path string, mode Mode) (File, error)
	// MkdirAll creates a private directory and its missing parents, durably.
	MkdirAll(path string) error
	// Remove deletes a file or an empty directory.
	Remove(path string) error
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]Info, error)
	// Stat describes one file or directory.
	Stat(path string) (Info, error)
	// SyncDir makes the creations and removals in a directory durable.
	SyncDir(dir string) error
	// Lock takes an exclusive lock on a file, creating it if need be. It fails with
	// ErrLocked while another holder, in any process, has neither closed it nor died.
	Lock(path string) (io.Closer, error)
}

// File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Sync makes the file's bytes and length durable. After it fails, the bytes that
	// it covered may be gone even if a later Sync succeeds.
	Sync() error
	// Uncache hints that the bytes from an offset on will not be read again soon.
	Uncache(offset int64)
}

// Mode says how to open a file.
type Mode uint8

// The ways to open a file.
const (
	Read   Mode = iota // an existing file, for reading
	Write              // an existing file, for reading and writing
	Create             // like Write, but a missing file is created
)

// Info describes a directory entry.
type Info struct {
	Name string
	Size int64
	Dir  bool
}

// ErrLocked means that someone else holds a lock.
var ErrLocked = errors.New("locked by another collector, exporter or carrierctl")

// BlockSize is the unit in which file systems are assumed to hand out space.
const BlockSize = 4096

// Footprint is the space that a file of the given length takes.
func Footprint(size int64) int64 {
	return (size + BlockSize - 1) / BlockSize * BlockSize
}

// WriteFile writes data over the start of a file, creating it if need be. It does not sync.
func WriteFile(fsys FS, path string, data []byte) error {
	f, err := fsys.Open(path, Create)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, 0)
	return errors.Join(err, f.Close())
}

// ReadFile returns a file's first bytes, at most limit of them.
func ReadFile(fsys FS, path string, limit int64) ([]byte, error) {
	f, err := fsys.Open(path, Read)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, 0, limit))
}

// Salvage fills b from an offset, and leaves zero what lies past the file's end or in a bad
// block, for checksums to treat as damage. A block counts as bad only if it fails again and again
// while another block of the file reads. Otherwise the disk may be at fault, and Salvage fails.
func Salvage(f File, b []byte, offset int64) error {
	if readPadded(f, b, offset) == nil {
		return nil
	}
	const attempts = 4
	for len(b) > 0 {
		block := b[:min(BlockSize-offset%BlockSize, int64(len(b)))]
		for range attempts {
			err := readPadded(f, block, offset)
			if err == nil {
				break
			}
			if !readsElsewhere(f, offset-offset%BlockSize) {
				return err
			}
		}
		b, offset = b[len(block):], offset+int64(len(block))
	}
	return nil
}

func readPadded(f File, b []byte, offset int64) error {
	n, err := f.ReadAt(b, offset)
	clear(b[n:])
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// readsElsewhere tries a few blocks far apart, since bad ones come in runs.
func readsElsewhere(f File, bad int64) bool {
	f.Uncache(0) // a cached block says nothing about the disk
	for offset := int64(0); offset <= 256*BlockSize; offset = max(4*offset, BlockSize) {
		if offset == bad {
			continue
		}
		if n, _ := f.ReadAt(make([]byte, 1), offset); n > 0 {
			return true
		}
	}
	return false
}
