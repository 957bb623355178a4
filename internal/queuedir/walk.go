package queuedir

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/ringqueue"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// Walk visits each place where a signal's data can wait: the directory of its mirrors, which
// need not exist, and then the directory of each log. It stops at the first error.
//
// A record leaves its mirror only once a log has it, and the logs are listed only after the
// mirrors' visit. So beside a running collector, data may be seen twice, but is never missed.
func Walk(fsys vfs.FS, folder string, signal otlpwire.Signal, visitMirrors, visitLog func(dir string) error) error {
	if err := visitMirrors(SignalDir(folder, signal)); err != nil {
		return err
	}
	files, err := fsys.List(SignalDir(folder, signal))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, file := range files {
		if file.Dir && isLaneName(file.Name) {
			if err := visitLog(LaneDir(folder, signal, file.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// LeftBehind returns the items that wait in a signal's files, and the disk space that the files take.
func LeftBehind(fsys vfs.FS, folder string, signal otlpwire.Signal) (items, bytes int64, err error) {
	err = Walk(fsys, folder, signal, func(dir string) error {
		files, _ := fsys.List(dir) // Inspect reports a failure
		for _, file := range files {
			bytes += vfs.Footprint(file.Size)
		}
		_, err := ringqueue.Inspect(fsys, dir, func(r ringqueue.Record) { items += int64(r.Items()) })
		return err
	}, func(dir string) error {
		log, err := logstore.Open(fsys, dir, 0)
		if err == nil {
			usage := log.Usage()
			items, bytes = items+usage.Items[logstore.Unread], bytes+usage.Disk
		}
		return err
	})
	return items, bytes, err
}

// Orphans returns the folders in a queue directory that hold data and have no owner: they are
// neither locked nor among the owned ones. It passes over whatever it cannot read.
func Orphans(fsys vfs.FS, directory string, owned []string) (orphans []string) {
	files, _ := fsys.List(directory)
	for _, file := range files {
		folder := filepath.Join(directory, file.Name)
		if is, _ := IsFolder(fsys, folder); !is || slices.Contains(owned, folder) {
			continue
		}
		// Look first, and lock last and briefly: the folder's owner may be about to start.
		holdsData := slices.ContainsFunc(otlpwire.Signals[:], func(signal otlpwire.Signal) bool {
			items, _, _ := LeftBehind(fsys, folder, signal)
			return items > 0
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
