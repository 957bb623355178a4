// Package control lets carrierctl ask a running exporter for its status, or to do a task, over
// a Unix socket in the exporter's folder. The socket's directory admits only the folder's owner.
//
// A connection carries one request and its responses, each a line of JSON. The client stops a task
// by closing its side, as dying does, and can still read how the task ended.
package control

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/otelcarrier/carrier/internal/engine"
)

// request asks for the status, unless it has a task.
type request struct{ Task *engine.Task }

type response struct {
	Lanes    []engine.LaneStatus
	Progress engine.Progress
	Last     bool
	Error    string
	Locked   bool // the error is vfs.ErrLocked
}

const (
	socketName = "socket"
	// longestAddress is what every system allows for the path of a socket.
	longestAddress = 103
)

func socketDir(folder string) string { return filepath.Join(folder, "control") }

// withAddress calls a function with a path to a folder's socket that is short enough for an address.
func withAddress(folder string, use func(address string) error) error {
	dir, err := filepath.Abs(socketDir(folder))
	if err != nil {
		return err
	}
	if address := filepath.Join(dir, socketName); len(address) <= longestAddress {
		return use(address)
	}
	open, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer open.Close()
	short := fmt.Sprintf("/proc/self/fd/%d", open.Fd())
	if _, err := os.Stat(short); err != nil { // not Linux
		temp, err := os.MkdirTemp("", "")
		if err != nil {
			return err
		}
		defer os.RemoveAll(temp)
		short = filepath.Join(temp, "d")
		if err := os.Symlink(dir, short); err != nil {
			return err
		}
	}
	return use(filepath.Join(short, socketName))
}

// ErrNotRunning means that no exporter listens in a folder.
var ErrNotRunning = errors.New("no running collector is sending this folder")
