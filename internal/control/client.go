package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// Status returns the lanes of the exporter that runs in a folder.
func Status(ctx context.Context, folder string) ([]engine.LaneStatus, error) {
	last, err := ask(ctx, folder, request{}, func(engine.Progress) {})
	return last.Lanes, err
}

// Do is Engine.Do, for the exporter that runs in a folder.
func Do(ctx context.Context, folder string, task engine.Task, report func(engine.Progress)) (engine.Progress, error) {
	last, err := ask(ctx, folder, request{&task}, report)
	return last.Progress, err
}

// ask returns the last response that it got.
func ask(ctx context.Context, folder string, req request, report func(engine.Progress)) (last response, err error) {
	var conn *net.UnixConn
	if err := withAddress(folder, func(address string) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: address})
		return err
	}); errors.Is(err, fs.ErrPermission) {
		return last, err
	} else if err != nil {
		return last, ErrNotRunning
	}
	defer conn.Close()
	_ = json.NewEncoder(conn).Encode(req) // the response says what went wrong
	defer context.AfterFunc(ctx, func() { _ = conn.CloseWrite() })()
	for decoder := json.NewDecoder(conn); !last.Last; report(last.Progress) {
		var next response
		_ = conn.SetReadDeadline(time.Now().Add(2 * clientPatience)) // a task reports many times a second
		if err := decoder.Decode(&next); err != nil {
			return last, fmt.Errorf("the collector of %s has stopped, or does not answer: %w", folder, err)
		}
		last = next
	}
	switch {
	case last.Error == "":
		return last, nil
	case last.Error == context.Canceled.Error() && ctx.Err() != nil:
		return last, ctx.Err()
	case last.Locked:
		return last, fmt.Errorf("the folder to send is %w", vfs.ErrLocked)
	}
	return last, errors.New(last.Error)
}
