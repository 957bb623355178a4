package queuedir

import (
	"errors"
	"io"
	"io/fs"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// Lock makes the caller the only writer of an existing folder. If it has a writer, the error matches vfs.ErrLocked.
func Lock(fsys vfs.FS, folder string) (io.Closer, error) {
	if _, err := CheckVersion(fsys, folder); err != nil {
		return nil, err
	}
	return fsys.Lock(lockFile(folder))
}

// FolderLock keeps a folder in existence and locked. It is for one goroutine at a time.
type FolderLock struct {
	FS     vfs.FS
	Folder string

	held io.Closer
}

// Secure creates the folder if need be, and locks it.
func (l *FolderLock) Secure() (err error) {
	if err := l.FS.MkdirAll(l.Folder); err != nil {
		return err
	}
	l.held, err = Lock(l.FS, l.Folder)
	return err
}

// Renew secures and stamps the folder again if it was deleted, or was never created for lack of space.
func (l *FolderLock) Renew() error {
	if l.Held() {
		if _, err := l.FS.Stat(lockFile(l.Folder)); !errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		_ = l.Close() // the file is gone
	}
	if err := l.Secure(); err != nil {
		return err
	}
	return l.Stamp()
}

// Stamp writes the version file, which also shows that the folder can be written.
func (l *FolderLock) Stamp() error {
	return vfs.WriteFile(l.FS, VersionFile(l.Folder), format.Preamble(format.Version))
}

// Held reports whether the folder is locked.
func (l *FolderLock) Held() bool { return l.held != nil }

// Close gives the lock up, if it is held.
func (l *FolderLock) Close() (err error) {
	if l.Held() {
		err, l.held = l.held.Close(), nil
	}
	return err
}
