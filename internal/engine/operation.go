package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// pollInterval is how often an operation looks at the loop while it waits.
const pollInterval = 50 * time.Millisecond

var errPurgeUnsaved = errors.New("the disk is failing or full, so the chosen data may still be there after a restart: repeat the purge once the disk works")

// Task is what an operator asks for: to send the chosen data, or to delete it.
type Task struct {
	queuedir.Filter
	Purge bool
	// Folder, if set, names another folder of the same directory, whose data is sent to this engine's destination.
	Folder string
}

// Progress counts what has become of a task's items.
type Progress struct {
	Delivered, DeadLettered, Lost, Purged int64
	// Left is what is still stored. Refused is the part of it that the task has given up on.
	Left, Refused int64
	Failure       string // the latest, in words
}

// Settled returns the items that the task is done with.
func (p Progress) Settled() int64 {
	return p.Delivered + p.DeadLettered + p.Lost + p.Purged + p.Refused
}

// Do carries out a task, and reports its progress now and then. If ctx ends first, it returns ctx's
// error once the task's own requests are answered, so that doing the task again repeats nothing.
func (e *Engine) Do(ctx context.Context, task Task, report func(Progress)) (Progress, error) {
	for _, signal := range task.Signals {
		if _, served := e.loop.set.Signals[signal]; !served && (!task.Purge || !task.DeadLetters) {
			return Progress{}, fmt.Errorf("no pipeline sends %s to this exporter: choose other signals, or add such a pipeline", signal)
		}
	}
	if task.Folder != "" {
		return e.takeOver(ctx, task, report)
	}
	o := &operation{loop: e.loop, Task: task, report: report, lanes: map[*handle]Totals{}, tenants: map[queuedir.Tenant]bool{}, began: time.Now()}
	var err error
	switch {
	case task.DeadLetters && !e.loop.set.durable():
	case task.DeadLetters:
		err = o.onLetters(ctx)
	case task.Purge:
		err = o.purge(ctx)
	default:
		err = o.drain(ctx)
	}
	e.mail.call(func() { e.loop.reporter.taskEnded(task, o.seen, err == nil) })
	return o.seen, err
}

// Rescue does a task in a folder that no exporter has open. Whatever the settings say, nothing
// expires there, or gives way for lack of room.
func Rescue(ctx context.Context, set Settings, task Task, report func(Progress)) (Progress, error) {
	return rescue(ctx, context.Background(), set, task, report)
}

// rescue cuts the requests in flight short when owner ends.
func rescue(ctx, owner context.Context, set Settings, task Task, report func(Progress)) (Progress, error) {
	const unlimited = 1 << 56 // beyond any volume, and far from overflowing a sum
	set.DrainOnly, set.Durability, set.Policy, set.MaxAge, set.MaxDiskSize, set.DrainTimeout = true, Crash, Blocking, 0, unlimited, 0
	set.MaxTenantSize = 0
	e, err := Open(set)
	if err != nil {
		return Progress{}, err
	}
	defer context.AfterFunc(owner, func() { _ = e.Close(owner) })()
	progress, err := e.Do(ctx, task, report)
	return progress, cmp.Or(e.Close(owner), err)
}

// takeOver sends a folder from where it lies. So nothing is copied, and it takes none of this engine's disk space.
func (e *Engine) takeOver(ctx context.Context, task Task, report func(Progress)) (Progress, error) {
	set := e.loop.set
	set.Directory, set.OnHealth, set.Senders = filepath.Join(filepath.Dir(set.Directory), task.Folder), nil, set.taskSenders()
	if is, err := queuedir.IsFolder(set.FS, set.Directory); !is || filepath.Base(set.Directory) != task.Folder {
		return Progress{}, errors.Join(fmt.Errorf("%q is no queue folder beside this exporter's", task.Folder), err)
	}
	task.Folder, set.Logger = "", set.Logger.With(zap.String("folder", set.Directory))
	return rescue(ctx, e.loop.sends, set, task, report)
}

// operation is a task under way. It runs on its caller's goroutine, and so may be slow, but its
// state is the loop's: only the functions that it hands to await touch that.
type operation struct {
	Task
	began time.Time

	loop  *loop
	lanes map[*handle]Totals // those that it follows, with their totals when it began to
	own   Progress           // what no lane counts
	// tenants remembers which are chosen. To match thousands against a long filter at every poll would stall the loop.
	tenants map[queuedir.Tenant]bool

	// The caller's.
	report   func(Progress)
	seen     Progress
	reportAt time.Time
}

// await runs a function on the loop, again and again until it reports true.
func (o *operation) await(ctx context.Context, done func() bool) error {
	for ctx.Err() == nil {
		finished := false
		if !o.loop.mail.call(func() { finished = done() }) {
			return ErrClosed
		}
		if now := time.Now(); !now.Before(o.reportAt) {
			o.reportAt = now.Add(pollInterval)
			o.count()
			o.report(o.seen)
		}
		if finished {
			return nil
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// follow counts a lane's items towards the task from now on. It reports whether the lane is new to the task.
func (o *operation) follow(h *handle) bool {
	_, known := o.lanes[h]
	if o.loop.set.DrainOnly {
		o.lanes[h] = Totals{} // the engine was opened for this task, and may have met damage since
	} else if !known {
		o.lanes[h] = h.OwnTotals()
	}
	return !known
}

// count brings what the caller has seen up to date.
func (o *operation) count() {
	o.loop.mail.call(func() {
		p, failedAt := o.own, o.began
		for _, q := range o.loop.queues {
			if o.loop.set.DrainOnly && !o.DeadLetters {
				p.Lost += q.ringDamage
			}
		}
		for h, before := range o.lanes {
			s := h.OwnTotals()
			p.Purged += s.Dropped[Purged] - before.Dropped[Purged]
			if o.Purge {
				continue
			}
			p.Delivered += s.Delivered - before.Delivered
			p.DeadLettered += s.DeadLettered - before.DeadLettered
			p.Lost += s.Lost() - s.Dropped[Purged] - before.Lost() + before.Dropped[Purged]
			p.Left += o.backlog(h)
			if !h.failure.at.Before(failedAt) {
				failedAt, p.Failure = h.failure.at, fmt.Sprintf("The backend refused %s: %s", h.signal, h.failure.reason)
			}
		}
		if o.DeadLetters {
			p.Left -= p.Delivered + p.Lost + p.Purged
		}
		o.seen = p
	})
}

// backlog leaves out what has come since the task began and is passing straight through, or a busy lane would never be done.
func (o *operation) backlog(h *handle) int64 {
	s := h.Stats()
	if h.OldestInRing().After(o.began) {
		return s.Log.Items
	}
	return s.Log.Items + s.Ring.Items
}

// mayHave reports whether a lane can hold chosen data. A lane learns its tenant only when it first reads its log.
func (o *operation) mayHave(h *handle) bool {
	tenant, known := h.Tenant()
	if _, matched := o.tenants[tenant]; !matched {
		o.tenants[tenant] = o.HasTenant(tenant)
	}
	return o.HasSignal(h.signal) && !h.forLetters && (!known || o.tenants[tenant])
}

// drain ends the backoff of the chosen lanes, and waits until their backlog is gone.
func (o *operation) drain(ctx context.Context) error {
	defer o.count()
	err := o.await(ctx, func() (done bool) {
		done = true
		for h := range o.loop.lanes {
			if _, known := h.Tenant(); o.mayHave(h) {
				if (known || len(o.Tenants) == 0) && o.follow(h) {
					h.parked = false
					h.Resume()
					o.loop.scheduler.touch(h)
				}
				done = done && o.backlog(h) == 0
			}
		}
		return done
	})
	return cmp.Or(o.await(context.WithoutCancel(ctx), func() (idle bool) {
		idle = true
		for h := range o.lanes {
			h.parked = o.loop.set.DrainOnly
			idle = idle && (!h.parked || h.Sending() == 0)
		}
		return idle
	}), err)
}

// purge has the lanes drop the chosen batches. The second pass finds what has moved to a deferred lane during
// the first, and saves the drop of the batches that were in flight.
func (o *operation) purge(ctx context.Context) error {
	defer o.count()
	if err := o.purgeOnce(ctx); err != nil {
		return err
	}
	return o.purgeOnce(ctx)
}

// purgeOnce cannot be called off: a lane whose disk is failing keeps trying, long after the operator has gone.
func (o *operation) purgeOnce(ctx context.Context) error {
	filter, began := o.Filter, o.began.UnixNano()
	chosen := func(m logstore.Meta) bool {
		later := m.Oldest > began && m.Oldest <= time.Now().UnixNano() // a time to come is from before the clock was set back
		return !later && filter.Matches(m)
	}
	o.loop.mail.call(func() {
		for _, q := range o.loop.queues {
			o.loop.drain(q, lane.Client)
		}
		for h := range o.loop.lanes {
			if o.mayHave(h) {
				o.follow(h)
				h.Purge(chosen)
				o.loop.scheduler.touch(h)
			}
		}
	})
	var unsaved error
	err := o.await(ctx, func() bool {
		unsaved = nil
		for h := range o.lanes {
			if h.LogFailing(o.loop.now) {
				unsaved = errPurgeUnsaved
			} else if h.Purging() {
				return false
			}
		}
		return true
	})
	return cmp.Or(err, unsaved)
}

// discarded counts items that were stored outside any lane, and are now gone.
func (e *loop) discarded(signal otlpwire.Signal, items int64, reason DropReason, detail string) {
	if q := e.queueFor(signal); q != nil {
		e.reporter.notice(signal, "", q.past.Discard(items, reason, detail), e.now)
	}
}
