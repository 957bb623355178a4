package vfs

import (
	"cmp"
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// Sync leaves out the modification time, which would cost every mirror sync a journal commit.
func (f osFile) Sync() error { return f.syncWith(unix.Fdatasync) }

func (f osFile) syncWith(fdatasync func(fd int) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	closed := conn.Control(func(fd uintptr) {
		// On FUSE and CIFS a signal can interrupt the call, which says nothing about the disk.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = fdatasync(int(fd))
		}
	})
	if err := cmp.Or(closed, err); err != nil {
		return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
	}
	return nil
}

func (f osFile) Uncache(offset int64) {
	_ = unix.Fadvise(int(f.Fd()), offset, 0, unix.FADV_DONTNEED) // only a hint
}
