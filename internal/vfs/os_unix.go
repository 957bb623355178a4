//go:build unix

package vfs

import (
	"errors"
	"os"
	"syscall"
)

// SyncDir implements FS. Some network and FUSE file systems cannot sync a directory, and say so with
// EINVAL or ENOTSUP. That is not a failure: nothing more can be done there to make a name durable.
func (OS) SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err = f.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return errors.Join(err, f.Close())
}

// IsFull reports whether an error means that the volume, or the user's quota, has no room.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
