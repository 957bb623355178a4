// Package queuedir knows the layout of a queue directory. The engine and carrierctl both
// find their files through it. Each component has a folder of its own:
//
//	lock
//	version
//	<signal>/*.mirror    the ring's mirrors
//	<signal>/<lane>/     a log, named after its tenant
//	dead-letters/        a log
//	control/socket       see package control
//
// docs/format.md describes what the files hold.
package queuedir

import (
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/component"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/vfs"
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

// ComponentName undoes Folder. If someone has renamed the folder, the result may be no valid id.
func ComponentName(folder string) string {
	if absolute, err := filepath.Abs(folder); err == nil {
		folder = absolute // "." has a name too
	}
	name := filepath.Base(folder)
	if unescaped, err := url.PathUnescape(name); err == nil {
		return unescaped
	}
	return name
}

// SignalDir returns the directory of a signal's mirrors and lanes.
func SignalDir(folder string, signal otlpwire.Signal) string {
	return filepath.Join(folder, signal.String())
}

// LaneDir returns the directory of a lane's log. The name is a tenant's Folder or DeferredFolder.
func LaneDir(folder string, signal otlpwire.Signal, name string) string {
	return filepath.Join(SignalDir(folder, signal), name)
}

// DeadLetterDir returns the directory of the dead letters' log.
func DeadLetterDir(folder string) string { return filepath.Join(folder, "dead-letters") }

// VersionFile returns the file that states the format of a folder's files.
func VersionFile(folder string) string { return filepath.Join(folder, "version") }

func lockFile(folder string) string { return filepath.Join(folder, "lock") }

// CheckVersion fails if a later release has used the folder. It reports whether the folder states its version.
func CheckVersion(fsys vfs.FS, folder string) (stated bool, err error) {
	// An unreadable file is no reason to refuse the folder: each mirror and segment states the version too.
	preamble, _ := vfs.ReadFile(fsys, VersionFile(folder), format.PreambleSize)
	return format.CheckPreamble(VersionFile(folder), preamble)
}

// IsFolder recognizes a component's folder by its version file, or if that is damaged, by its layout.
func IsFolder(fsys vfs.FS, path string) (bool, error) {
	if stated, err := CheckVersion(fsys, path); stated || err != nil {
		return stated, err
	}
	return Marker(fsys, path) != "" && slices.ContainsFunc(otlpwire.Signals[:], func(signal otlpwire.Signal) bool {
		info, err := fsys.Stat(SignalDir(path, signal))
		return err == nil && info.Dir
	}), nil
}

// Marker returns a file that a collector creates in each of its folders, or "" if there is none.
func Marker(fsys vfs.FS, folder string) string {
	for _, path := range []string{lockFile(folder), VersionFile(folder)} {
		if info, err := fsys.Stat(path); err == nil && !info.Dir {
			return path
		}
	}
	return ""
}
