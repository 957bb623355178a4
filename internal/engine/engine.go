package engine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// Engine is the queue of one component.
type Engine struct {
	// Fixed once Open returns.
	set          Settings
	tenantKeys   queuedir.TenantKeys
	wire, stored otlpwire.Compression
	logFS        vfs.KeepOpen // for lanes' logs
	queues       []*queue
	bySignal     [len(otlpwire.Signals)]*queue

	wake     chan struct{} // from the rings
	events   chan func()   // run by the loop
	closing  chan struct{} // closed when admission ends
	stopped  chan struct{} // closed when the loop has ended, after which its state is read-only
	released chan error    // gets the result of closing the files, and is then closed

	sends       context.Context
	cancelSends context.CancelFunc
	jobs        jobGroup
	hungReads   atomic.Int32
	slowReads   atomic.Int32

	// The loop's.
	now      time.Time
	wakeAt   time.Time
	touched  []*lane
	alarms   alarms
	lines    [resources][]*lane
	sealing  int
	replayAt time.Time // when replay_rate_limit next lets a batch go
	disk     disk
	keeper   keeper
	dead     deadLetters
	shutdown shutdown
	health   health
}

// Open recovers what the folder holds, and starts to deliver it.
func Open(set Settings) (*Engine, error) {
	e := &Engine{
		set:        set,
		tenantKeys: queuedir.NewTenantKeys(set.MetadataKeys),
		logFS:      vfs.KeepOpen{FS: set.FS, Limit: keptSegments, Patience: diskPatience / 4},
		wake:       make(chan struct{}, 1),
		events:     make(chan func(), 64),
		closing:    make(chan struct{}),
		stopped:    make(chan struct{}),
		released:   make(chan error, 1),
		now:        time.Now(),
	}
	e.wire, e.stored = set.Destination.Compression()
	e.keeper.lock = queuedir.FolderLock{FS: set.FS, Folder: set.Directory}
	if err := e.recover(); err != nil {
		return nil, fmt.Errorf("open the queue in %s: %w", set.Directory, errors.Join(err, e.closeFiles()))
	}
	e.sends, e.cancelSends = context.WithCancel(context.Background())
	go e.run()
	return e, nil
}

func (e *Engine) durable() bool { return e.set.Durability != Memory }

// recover reads everything before it writes anything, so that a folder which it refuses is left as it was.
func (e *Engine) recover() error {
	if e.durable() {
		if err := e.keeper.lock.Secure(); err != nil && !vfs.IsFull(err) {
			return err
		}
	}
	heap := heapShare(len(e.set.Signals))
	for _, signal := range otlpwire.Signals {
		var err error
		if order, served := e.set.Signals[signal]; served {
			err = e.openQueue(signal, order, heap)
		} else if e.durable() {
			err = e.noteUnserved(signal)
		}
		if err != nil {
			return err
		}
	}
	if !e.durable() {
		return nil
	}
	if err := e.dead.open(e); err != nil {
		return err
	}
	if err := e.keeper.lock.Stamp(); err != nil && e.keeper.lock.Held() && !vfs.IsFull(err) {
		return err
	}
	for _, q := range e.queues {
		e.disk.mirrors += q.mirrorsUsed()
	}
	e.keeperJob(true)()()
	return nil
}

func (e *Engine) openLogs(q *queue) error {
	return queuedir.Walk(e.set.FS, e.set.Directory, q.signal, func(string) error { return nil }, func(dir string) error {
		log, err := logstore.Open(&e.logFS, dir, e.segmentSize())
		if err != nil {
			return err
		}
		l := q.addLane(filepath.Base(dir))
		l.log.store, l.log.unflushed = log, true
		l.measureLog()
		l.count(func(t *Totals) { t.Recovered += l.log.usage.Items[logstore.Unread] })
		return nil
	})
}

// noteUnserved keeps the files of a signal that has no pipeline any more within the disk limit.
func (e *Engine) noteUnserved(signal otlpwire.Signal) error {
	items, bytes, err := queuedir.LeftBehind(e.set.FS, e.set.Directory, signal)
	e.disk.unserved += bytes
	if items > 0 {
		e.set.Logger.Warn("The queue holds data of a signal that no pipeline sends here. "+
			"Put this exporter back in such a pipeline, or stop the collector and run carrierctl drain.",
			zap.Stringer("signal", signal), zap.Int64("items", items), zap.String("folder", e.set.Directory))
	}
	return err
}

func (e *Engine) closeFiles() (err error) {
	e.logFS.Forget()
	for _, q := range e.queues {
		err = errors.Join(err, q.ring.CloseMirrors())
	}
	return errors.Join(err, e.keeper.lock.Close())
}

// Stats returns a snapshot. After Close it returns the last one.
func (e *Engine) Stats() (stats Stats) {
	if !e.call(func() { e.drainRings(); stats = e.snapshot() }) {
		return e.snapshot()
	}
	return stats
}
