package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"
	"go.opentelemetry.io/collector/component"

	"github.com/otelcarrier/carrier/internal/control"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// folder is one component's part of a queue directory.
type folder struct {
	path string
	name string // the component's id, unless someone has renamed the folder
}

func newFolder(path string) folder { return folder{path, queuedir.ComponentName(path)} }

// findFolders returns dir if it is a component's folder, and otherwise those in it.
func findFolders(dir string) ([]folder, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q does not exist: give the queue.directory of the collector's config", dir)
	}
	if err != nil {
		return nil, withAdvice(dir, err)
	}
	if is, err := isFolder(dir); is || err != nil {
		return []folder{newFolder(dir)}, err
	}
	var folders []folder
	for _, entry := range entries {
		f := newFolder(filepath.Join(dir, entry.Name()))
		is, err := isFolder(f.path)
		// The root of a volume has a lost+found that only root may read.
		if errors.Is(err, fs.ErrPermission) && new(component.ID).UnmarshalText([]byte(f.name)) != nil {
			continue
		}
		if err != nil {
			return nil, err
		}
		if is {
			folders = append(folders, f)
		}
	}
	if len(folders) == 0 {
		return nil, fmt.Errorf("%s holds no Carrier queue: give queue.directory, "+
			"or a component's folder in it, which has the files lock and version", dir)
	}
	return folders, nil
}

// isFolder reports whether path is a component's folder. It fails on a directory that it may not read.
func isFolder(path string) (bool, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return false, nil
	}
	if _, err := os.ReadDir(path); err != nil {
		return false, withAdvice(path, err)
	}
	return queuedir.IsFolder(vfs.OS{}, path)
}

// withAdvice adds to a lack of permission who has it.
func withAdvice(path string, err error) error {
	if owner, foreign := foreignOwner(path); foreign && errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: a queue is private to its collector's user. Run:\n  %s", err, commandAs(owner))
	}
	return err
}

func commandAs(user string) string {
	return shellescape.QuoteCommand(append([]string{"sudo", "-u", user}, os.Args...))
}

// running reports whether an exporter listens in the folder.
func (f folder) running(ctx context.Context) bool {
	_, err := control.Status(ctx, f.path)
	return !errors.Is(err, control.ErrNotRunning)
}
