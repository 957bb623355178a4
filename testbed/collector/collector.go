// Package collector runs a collector binary as a child process and watches it from outside.
package collector

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/otelcarrier/carrier/testbed/loopback"
)

const (
	readyLine = "Everything is ready" // what the Collector logs when all its components have started
	patience  = time.Minute           // for a start or a stop
)

// Collector is a series of processes, one at a time, with the same addresses and log.
// Changes to its Config take effect at the next Start or Reload. Only one goroutine may start and stop it.
type Collector struct {
	Config
	receiver, metrics *loopback.Address
	process           *process // the latest; nil before the first Start
}

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // valid once exited
}

// New returns a collector that is not yet running.
func New(config Config) (*Collector, error) {
	if _, err := exec.LookPath(config.Binary); err != nil {
		return nil, fmt.Errorf("%w (`make collector` builds the binary)", err)
	}
	receiver, err := loopback.Reserve()
	if err != nil {
		return nil, err
	}
	metrics, err := loopback.Reserve()
	if err != nil {
		receiver.Release()
		return nil, err
	}
	return &Collector{Config: config, receiver: receiver, metrics: metrics}, nil
}

// Endpoint is where clients send: host:port for gRPC, and a URL for HTTP.
func (c *Collector) Endpoint() string {
	return c.Protocol.Endpoint(c.receiver, c.ReceiverSettings["tls::cert_file"] != "")
}

// ConfigFile is where Start and Reload write the config.
func (c *Collector) ConfigFile() string { return filepath.Join(c.Dir, "collector.yaml") }

func (c *Collector) logFile() string { return filepath.Join(c.Dir, "collector.log") }

// Start starts a process and waits until it is ready. If it exits instead, the error holds what it logged.
func (c *Collector) Start(ctx context.Context) error { return c.untilReady(ctx, c.spawn) }

// Launch starts a process and returns at once, so that a test can kill it while it starts.
func (c *Collector) Launch() error {
	if err := c.writeConfig(); err != nil {
		return err
	}
	return c.spawn()
}

// Reload sends SIGHUP and waits until the collector is ready again.
func (c *Collector) Reload(ctx context.Context) error {
	return c.untilReady(ctx, func() error { return c.signal(syscall.SIGHUP) })
}

func (c *Collector) writeConfig() error {
	return os.WriteFile(c.ConfigFile(), c.settings().YAML(), 0o600)
}

func (c *Collector) spawn() error {
	if c.Running() {
		return errors.New("the collector is already running")
	}
	log, err := os.OpenFile(c.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	p := &process{cmd: command(c.Binary, append(slices.Clip(c.Flags), "--config", c.ConfigFile())...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	DieWithParent(p.cmd)
	if err := p.cmd.Start(); err != nil {
		return err
	}
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
	}()
	c.process = p
	return nil
}

// untilReady writes the config, calls begin, and waits for the log to say "ready" once more.
func (c *Collector) untilReady(ctx context.Context, begin func() error) error {
	var offset int64
	if info, err := os.Stat(c.logFile()); err == nil {
		offset = info.Size()
	}
	if err := c.writeConfig(); err != nil {
		return err
	}
	if err := begin(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !bytes.Contains(c.logFrom(offset), []byte(readyLine)) {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-c.process.exited:
			return fmt.Errorf("the collector ended (%v) before it was ready:\n%s", c.process.cmd.ProcessState, c.logFrom(offset))
		case <-ctx.Done():
			return fmt.Errorf("the collector is not ready: %w\n%s", ctx.Err(), c.logFrom(offset))
		}
	}
	return nil
}

// Running reports whether a process is alive.
func (c *Collector) Running() bool {
	if c.process == nil {
		return false
	}
	select {
	case <-c.process.exited:
		return false
	default:
		return true
	}
}

// Stop sends SIGTERM and waits. It fails unless the process was running and ends with status 0.
func (c *Collector) Stop() error {
	if err := c.signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-c.process.exited:
		return c.process.err
	case <-time.After(patience):
		return errors.Join(fmt.Errorf("the collector outlived SIGTERM by %v", patience), c.Kill())
	}
}

// Kill is kill -9. It fails if the process had already ended by itself.
func (c *Collector) Kill() error {
	if err := c.signal(syscall.SIGKILL); err != nil {
		return err
	}
	<-c.process.exited
	return nil
}

func (c *Collector) signal(signal syscall.Signal) error {
	switch {
	case c.process == nil:
		return errors.New("the collector was never started")
	case !c.Running():
		return fmt.Errorf("the collector had already ended: %v", c.process.cmd.ProcessState)
	}
	// The Collector says that it is ready before it handles signals, and until then any would kill it.
	deadline := time.Now().Add(patience)
	for signal != syscall.SIGKILL && c.Running() && !HandlesSignals(c.process.cmd.Process.Pid) {
		if time.Now().After(deadline) {
			return fmt.Errorf("the collector does not handle signals after %v", patience)
		}
		time.Sleep(time.Millisecond)
	}
	return c.process.cmd.Process.Signal(signal)
}

// Close kills the process, if there is one, and releases its addresses.
func (c *Collector) Close() {
	_ = c.Kill()
	c.receiver.Release()
	c.metrics.Release()
}

// Log returns all that the processes have written.
func (c *Collector) Log() string { return string(c.logFrom(0)) }

// LogTail returns the end of the log, for the report of a failure.
func (c *Collector) LogTail() string {
	const size = 8 << 10
	log := c.Log()
	return log[max(0, len(log)-size):]
}

func (c *Collector) logFrom(offset int64) []byte {
	file, err := os.Open(c.logFile())
	if err != nil {
		return nil // nothing has been started
	}
	defer file.Close()
	text, _ := io.ReadAll(io.NewSectionReader(file, offset, math.MaxInt64-offset))
	return text
}
