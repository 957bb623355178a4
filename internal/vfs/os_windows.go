package vfs

import (
	"errors"
	"syscall"

	"golang.org/x/sys/windows"
)

// SyncDir implements FS. Windows cannot sync a directory; NTFS commits a file's entry with the file.
func (OS) SyncDir(string) error { return nil }

// IsFull reports whether an error means that the volume has no room.
func IsFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL) ||
		errors.Is(err, syscall.ENOSPC)
}
