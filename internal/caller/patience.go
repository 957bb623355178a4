package caller

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

const (
	// lastChance is how long a caller still waits after its context has ended. file_log cancels its context when it
	// stops, but has checkpointed some of the lines that it holds, and the ring may be only a moment from having room.
	lastChance = time.Second
	// stopTime is how long a signal is remembered. An exporter can outlive one: a reload may restart only receivers.
	stopTime = time.Minute
)

// Patience decides how long callers inside the process wait for room.
//
// They wait until the Collector stops. But the Collector stops receivers first, waits for their calls to return, and
// tells an exporter nothing meanwhile. So a caller whose context never ends would hold up the stop for as long as
// the queue is full, and for such callers Patience listens to the same signals as the Collector.
type Patience struct {
	// AfterSignal bounds each wait of a caller whose context never ends, once a signal has come.
	AfterSignal time.Duration

	mu sync.Mutex
	// signalled is nil until the first such caller, so that in most processes only the Collector handles signals.
	signalled context.Context
	unlisten  context.CancelFunc
	forgetAt  time.Time
}

// Extend returns the context with which a caller waits. The function releases it.
func (p *Patience) Extend(ctx context.Context) (context.Context, func()) {
	if FromNetwork(ctx) {
		return ctx, func() {}
	}
	// A signal must not release file_log, which would run on through its file and drop each batch in turn.
	end, grace := ctx, lastChance
	if ctx.Done() == nil {
		end, grace = p.nextSignal(), p.AfterSignal
	}
	extended, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(end, func() {
		select {
		case <-time.After(grace):
			cancel(context.Cause(end))
		case <-extended.Done():
		}
	})
	return extended, func() { stop(); cancel(nil) }
}

// nextSignal returns a context that has ended, or will, when the process is told to stop or to reload.
func (p *Patience) nextSignal() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.signalled != nil && p.signalled.Err() == nil:
	case p.signalled != nil && p.forgetAt.IsZero():
		p.forgetAt = time.Now().Add(stopTime)
	case p.signalled == nil || time.Now().After(p.forgetAt):
		p.signalled, p.unlisten = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		p.forgetAt = time.Time{}
		context.AfterFunc(p.signalled, p.unlisten)
	}
	return p.signalled
}

// Close stops listening for signals.
func (p *Patience) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.signalled != nil {
		p.unlisten()
		p.signalled = nil
	}
}
