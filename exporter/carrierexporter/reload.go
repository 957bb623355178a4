package carrierexporter

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// reloadDrain is how long a reload keeps sending. Intake is closed meanwhile, and the next start sends the rest.
	reloadDrain = time.Second
	// reloadTime is how long SIGHUP is remembered. An exporter can outlive one: a reload may restart only receivers.
	reloadTime = time.Minute
)

// reloadWatch tells a reload from a stop. The Collector calls Shutdown alike for both, so it listens for
// SIGHUP too. It listens for the signals that stop a process only after that, so as not to swallow one.
type reloadWatch struct {
	until atomic.Pointer[time.Time]
	stop  context.CancelFunc
}

func watchForReload() *reloadWatch {
	ctx, stop := context.WithCancel(context.Background())
	w, signals := &reloadWatch{stop: stop}, make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGHUP)
	go func() {
		defer signal.Stop(signals)
		for {
			select {
			case <-ctx.Done():
				return
			case s := <-signals:
				if s != syscall.SIGHUP {
					w.until.Store(nil)
					return
				}
				signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
				w.until.Store(new(time.Now().Add(reloadTime)))
			}
		}
	}()
	return w
}

func (w *reloadWatch) reloading() bool {
	until := w.until.Load()
	return until != nil && time.Now().Before(*until)
}
