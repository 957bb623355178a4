package vfs

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// Sync leaves out the modification time, which would cost every mirror sync a journal commit.
func (f osFile) Sync() error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	if closed := conn.Control(func(fd uintptr) { err = unix.Fdatasync(int(fd)) }); closed != nil {
		err = closed
	}
	if err != nil {
		return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
	}
	return nil
}

func (f osFile) Uncache(offset int64) {
	_ = unix.Fadvise(int(f.Fd()), offset, 0, unix.FADV_DONTNEED) // only a hint
}
