package engine

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/component"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/ringqueue"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// A component's folder:
//
//	lock
//	version
//	<signal>/*.mirror
//	<signal>/<lane>/     a log
//	dead-letters/        a log
const (
	lockName    = "lock"
	versionName = "version"
)

// Folder returns a component's own folder in the queue directory. Different ids get different
// folders, even where the file system ignores letter case.
func Folder(directory string, id component.ID) string {
	var name strings.Builder
	for _, c := range []byte(id.String()) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '_' || c == '-' {
			name.WriteByte(c)
		} else {
			fmt.Fprintf(&name, "%%%02X", c)
		}
	}
	return filepath.Join(directory, name.String())
}

// SignalDir returns the directory of a signal's mirrors and lanes.
func SignalDir(folder string, signal otlpwire.Signal) string {
	return filepath.Join(folder, signal.String())
}

// DeadLetterDir returns the directory of the dead letters' log.
func DeadLetterDir(folder string) string { return filepath.Join(folder, "dead-letters") }

// LaneDirs returns the directories of a signal's logs.
func LaneDirs(fsys vfs.FS, folder string, signal otlpwire.Signal) (dirs []string, err error) {
	files, err := fsys.List(SignalDir(folder, signal))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if sum, notHex := hex.DecodeString(file.Name); file.Dir && notHex == nil && len(sum) == folderBytes {
			dirs = append(dirs, filepath.Join(SignalDir(folder, signal), file.Name))
		}
	}
	return dirs, err
}

// CheckVersion fails if a later release has used the folder. It reports whether the folder states its version.
func CheckVersion(fsys vfs.FS, folder string) (stated bool, err error) {
	path := filepath.Join(folder, versionName)
	preamble, _ := vfs.ReadFile(fsys, path, format.PreambleSize) // the files in the folder state it too
	return format.CheckPreamble(path, preamble)
}

// Lock makes the caller the only writer of an existing folder. The error matches vfs.ErrLocked if it has one.
func Lock(fsys vfs.FS, folder string) (io.Closer, error) {
	if _, err := CheckVersion(fsys, folder); err != nil {
		return nil, err
	}
	return fsys.Lock(filepath.Join(folder, lockName))
}

// folderLock keeps a folder in existence and locked. It belongs to the keeper.
type folderLock struct {
	fs     vfs.FS
	folder string
	held   io.Closer
}

func (f *folderLock) secure() (err error) {
	if err := f.fs.MkdirAll(f.folder); err != nil {
		return err
	}
	f.held, err = Lock(f.fs, f.folder)
	return err
}

// renew makes the folder again if it was deleted, or never made for lack of space.
func (f *folderLock) renew() error {
	if f.held != nil {
		if _, err := f.fs.Stat(filepath.Join(f.folder, lockName)); !errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		_ = f.Close() // of a file that is gone
	}
	if err := f.secure(); err != nil {
		return err
	}
	return f.stamp()
}

// stamp writes the version, which also shows that the folder can be written.
func (f *folderLock) stamp() error {
	return vfs.WriteFile(f.fs, filepath.Join(f.folder, versionName), format.Preamble(format.Version))
}

func (f *folderLock) Close() (err error) {
	if f.held != nil {
		err, f.held = f.held.Close(), nil
	}
	return err
}

// Orphans returns the folders in a queue directory that hold data and have no owner:
// they are neither locked nor among those given.
func Orphans(fsys vfs.FS, directory string, owned []string) (orphans []string) {
	files, _ := fsys.List(directory) // only a courtesy
	for _, file := range files {
		folder := filepath.Join(directory, file.Name)
		if !file.Dir || slices.Contains(owned, folder) {
			continue
		}
		if stated, _ := CheckVersion(fsys, folder); !stated {
			continue
		}
		// Look first and lock last, for an instant: its owner may be about to start.
		holdsData := slices.ContainsFunc(otlpwire.Signals[:], func(signal otlpwire.Signal) bool {
			left, _ := leftBehind(fsys, folder, signal)
			return left.Items > 0
		})
		if !holdsData {
			continue
		}
		if lock, err := Lock(fsys, folder); err == nil {
			_ = lock.Close()
			orphans = append(orphans, folder)
		}
	}
	return orphans
}

// leftBehind returns the items that wait in a signal's files, and the disk space that those take.
func leftBehind(fsys vfs.FS, folder string, signal otlpwire.Signal) (left Tier, err error) {
	files, _ := fsys.List(SignalDir(folder, signal)) // Inspect reports a failure
	for _, file := range files {
		left.Bytes += vfs.Footprint(file.Size)
	}
	_, inspectErr := ringqueue.Inspect(fsys, SignalDir(folder, signal), func(r ringqueue.Record) { left.Items += int64(r.Items()) })
	dirs, err := LaneDirs(fsys, folder, signal)
	if err := cmp.Or(inspectErr, err); err != nil {
		return left, err
	}
	for _, dir := range dirs {
		log, err := logstore.Open(fsys, dir, 0)
		if err != nil {
			return left, err
		}
		usage := log.Usage()
		left.Items, left.Bytes = left.Items+usage.Items[logstore.Unread], left.Bytes+usage.Disk
	}
	return left, nil
}
