package engine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/budget"
	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/ringqueue"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// Engine is the queue of one component. Its methods are for any goroutine.
type Engine struct {
	intakes [len(otlpwire.Signals)]*intake
	mail    *mailbox
	loop    *loop // only for events, and once it has stopped; but its settings never change
}

// Open recovers what the folder holds, and starts to deliver it.
func Open(set Settings) (*Engine, error) {
	e := &loop{
		set: set, limits: defaultLimits, now: time.Now(), mail: newMailbox(), wake: make(chan struct{}, 1), released: make(chan error, 1),
		jobs:         runners{next: make(chan func())},
		budget:       budget.Budget{Limit: set.MaxDiskSize, TenantLimit: set.MaxTenantSize, Sharing: set.sharing()},
		checkpointer: checkpointer{lock: &queuedir.FolderLock{FS: set.FS, Folder: set.Directory}},
		reporter:     newReporter(set.Logger, set.OnHealth),
	}
	if set.Destination != nil {
		e.codecs.wire, e.codecs.stored = set.Destination.Compression()
	}
	if err := e.recover(); err != nil {
		e.reporter.close()
		return nil, fmt.Errorf("open the queue in %s: %w", set.Directory, errors.Join(err, e.closeFiles()))
	}
	engine := &Engine{mail: e.mail, loop: e}
	for _, q := range e.queues {
		if !set.DrainOnly {
			engine.intakes[q.signal] = q.intake
		}
	}
	e.sends, e.cancelSends = context.WithCancel(context.Background())
	go e.run()
	return engine, nil
}

// Put accepts a request for the lane of ctx's client metadata, and does not keep its bytes.
// When it returns nil, every item is as safe as the durability promises. A request that is
// split can fail after its first part was accepted; a retry then repeats that part.
func (e *Engine) Put(ctx context.Context, req otlpwire.Request) error {
	if in := e.intakes[req.Signal]; in != nil {
		return in.put(ctx, req)
	}
	return fmt.Errorf("the queue does not take %s", req.Signal)
}

// Stats returns a snapshot. After Close it returns the last one.
func (e *Engine) Stats() (stats Stats) {
	if !e.mail.call(func() { e.loop.pass(); stats = e.loop.snapshot() }) {
		return e.loop.snapshot()
	}
	return stats
}

// Hurry begins to close the engine, which then sends for at most the given time.
func (e *Engine) Hurry(drain time.Duration) { e.mail.post(func() { e.loop.beginShutdown(drain) }) }

// Close stops accepting, and sends for at most DrainTimeout while the backend takes data, or until
// ctx ends. The rest stays on disk; under Memory it is lost, and counted. Close may be repeated.
func (e *Engine) Close(ctx context.Context) error {
	e.Hurry(e.loop.set.DrainTimeout)
	defer context.AfterFunc(ctx, func() { e.Hurry(0) })()
	<-e.mail.stopped
	defer e.loop.reporter.await()
	select {
	case err := <-e.loop.released:
		return err
	case <-time.After(lane.DiskPatience / 2):
		return fmt.Errorf("%s stays locked until the disk or the destination answers", e.loop.set.Directory)
	}
}

// recover reads everything before it writes anything, so that a folder which it refuses is left as it was.
func (e *loop) recover() error {
	lock := e.checkpointer.lock
	if e.set.durable() {
		if err := lock.Secure(); err != nil && !vfs.IsFull(err) {
			return err
		}
	}
	heap := e.set.heapShare()
	for _, signal := range otlpwire.Signals {
		if err := e.recoverSignal(signal, heap); err != nil {
			return err
		}
	}
	if !e.set.durable() {
		return nil
	}
	var err error
	if e.deadLetters.log, err = logstore.Open(e.set.FS, queuedir.DeadLetterDir(e.set.Directory), e.budget.SegmentSize()/10); err != nil {
		return err
	}
	if err := lock.Stamp(); err != nil && lock.Held() && !vfs.IsFull(err) {
		return err
	}
	letters := e.deadLetters.log.Usage()
	e.budget.DeadLetters, e.deadLetters.stored = letters.Disk, letters.Unread
	for _, q := range e.queues {
		used, _ := q.ring.DiskUsed()
		e.budget.Mirrors += used
	}
	e.checkpointed(e.beginCheckpoint(true).run())
	return nil
}

func (e *loop) recoverSignal(signal otlpwire.Signal, heap *ringqueue.HeapShare) error {
	if _, served := e.set.Signals[signal]; !served {
		return e.countUnserved(signal)
	}
	q, err := e.openQueue(signal, heap)
	if err != nil || !e.set.durable() {
		return err
	}
	return queuedir.Walk(e.set.FS, e.set.Directory, signal, func(string) error { return nil }, func(dir string) (err error) {
		h := e.laneIn(q, filepath.Base(dir))
		if h.log, err = logstore.Open(e.set.FS, dir, e.budget.SegmentSize()); err == nil {
			h.Recover(h.log.Usage())
			e.account(h)
		}
		return err
	})
}

// countUnserved keeps the files of a signal that has no pipeline any more within the disk limit.
func (e *loop) countUnserved(signal otlpwire.Signal) error {
	if !e.set.durable() {
		return nil
	}
	items, bytes, err := queuedir.LeftBehind(e.set.FS, e.set.Directory, signal)
	e.budget.Unserved += bytes
	if items > 0 {
		e.set.Logger.Warn("The queue holds data of a signal that no pipeline sends here. "+
			"Put this exporter back in such a pipeline, or stop the collector and run carrierctl drain with --config.",
			zap.Stringer("signal", signal), zap.Int64("items", items), zap.String("folder", e.set.Directory))
	}
	return err
}

func (e *loop) closeFiles() (err error) {
	for _, q := range e.queues {
		err = errors.Join(err, q.ring.CloseMirrors())
	}
	return errors.Join(err, e.checkpointer.lock.Close())
}
