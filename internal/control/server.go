package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// A client costs at most a goroutine, a descriptor and these.
const (
	mostClients    = 32
	longestRequest = 1 << 20
	// clientPatience is how long a client may take to write its request, or to read a response.
	clientPatience = 10 * time.Second
)

// Server answers on the socket of a folder.
type Server struct {
	dir      string
	engine   *engine.Engine
	listener net.Listener
	running  sync.WaitGroup

	tasks, connections context.Context
	stopTasks, hangUp  context.CancelFunc
}

// Serve starts a server in the folder that an engine has locked.
func Serve(folder string, e *engine.Engine) (*Server, error) {
	// A directory from an earlier run may have been opened up since, as Kubernetes does for fsGroup.
	dir := socketDir(folder)
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return nil, err
	}
	var socket *net.UnixListener
	if err := withAddress(folder, func(address string) (err error) {
		socket, err = net.ListenUnix("unix", &net.UnixAddr{Name: address})
		if err == nil {
			_ = os.Chmod(address, 0o600) // the directory is the guard, since not every system heeds this
		}
		return err
	}); err != nil {
		return nil, err
	}
	socket.SetUnlinkOnClose(false) // by then the address may lead elsewhere

	s := &Server{dir: dir, engine: e, listener: netutil.LimitListener(socket, mostClients)}
	s.tasks, s.stopTasks = context.WithCancel(context.Background())
	s.connections, s.hangUp = context.WithCancel(context.Background())
	s.running.Go(func() {
		for s.tasks.Err() == nil {
			if conn, err := s.listener.Accept(); err == nil {
				s.running.Go(func() { s.answer(conn) })
			} else if !errors.Is(err, net.ErrClosed) {
				time.Sleep(100 * time.Millisecond) // out of descriptors
			}
		}
	})
	return s, nil
}

// Stop removes the socket, and tells the tasks to end. Call it before the engine gives up the folder's lock.
func (s *Server) Stop() {
	s.stopTasks()
	_ = s.listener.Close()
	_ = os.RemoveAll(s.dir) // otherwise the next Serve does
}

// Close hangs up, and waits for the tasks. Call it once the engine is closed, which ends their requests.
func (s *Server) Close() {
	s.hangUp()
	s.running.Wait()
}

func (s *Server) answer(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(s.connections, func() { _ = conn.Close() })()
	ctx, cancel := context.WithCancel(s.tasks)
	defer cancel()
	send := func(r response) {
		_ = conn.SetWriteDeadline(time.Now().Add(clientPatience))
		if json.NewEncoder(conn).Encode(r) != nil {
			_ = conn.Close() // which ends the task
		}
	}

	var req request
	decoder := json.NewDecoder(io.LimitReader(conn, longestRequest))
	decoder.DisallowUnknownFields() // a purge must not ignore a filter of a later release
	_ = conn.SetReadDeadline(time.Now().Add(clientPatience))
	if err := decoder.Decode(&req); err != nil {
		send(response{Last: true, Error: fmt.Sprintf("the collector cannot read the request (is carrierctl of another release?): %v", err)})
		return
	}
	if req.Task == nil {
		send(response{Last: true, Lanes: s.engine.Status()})
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	go func() {
		_, _ = io.CopyN(io.Discard, conn, longestRequest)
		cancel()
	}()
	progress, err := s.engine.Do(ctx, *req.Task, func(p engine.Progress) { send(response{Progress: p}) })
	last := response{Last: true, Progress: progress, Locked: errors.Is(err, vfs.ErrLocked)}
	if err != nil && s.tasks.Err() != nil {
		last.Error = engine.ErrClosed.Error()
	} else if err != nil {
		last.Error = err.Error()
	}
	send(last)
}
