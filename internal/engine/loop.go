package engine

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelcarrier/carrier/internal/budget"
	"github.com/otelcarrier/carrier/internal/lane"
)

const (
	// A tick joins any pass within tickSlack before it is due, so under light load it needs no wake-up of its own.
	tickInterval, tickSlack = 1200 * time.Millisecond, 400 * time.Millisecond
	// diskWorkers bounds the jobs, and so the threads and descriptors, that use lanes' logs.
	diskWorkers = 16
)

// limits bounds what no setting does.
type limits struct {
	lanes  int   // that are live, of each signal
	memory int64 // about the most that lanes keep of bodies which no request needs yet
}

var defaultLimits = limits{lanes: maxLanes, memory: 48 << 20}

// workers bounds the jobs that compress or decompress.
var workers = runtime.GOMAXPROCS(0)

// loop is the state that the loop's goroutine owns. It decides little: it tells lanes what they share, and acts on their plans.
type loop struct {
	set      Settings
	limits   limits
	codecs   codecs
	mail     *mailbox
	wake     chan struct{} // from the rings
	released chan error    // gets the result of closing the files, and is then closed

	now, tickAt  time.Time
	queues       []*queue
	scheduler    scheduler
	budget       budget.Budget
	eviction     eviction
	checkpointer checkpointer
	deadLetters  deadLetters
	reporter     *reporter
	shutdown

	// What the lanes share.
	working, diskJobs int
	diskMovedAt       time.Time // when a job on a log last began or ended
	diskStalled       bool
	memory            int64
	replayAt          time.Time // when replay_rate_limit next lets a batch go

	running     int // jobs whose results are still to come
	jobs        runners
	sends       context.Context
	cancelSends context.CancelFunc
}

func (e *loop) run() {
	timer := time.NewTimer(tickInterval)
	defer timer.Stop()
	for {
		e.now = time.Now()
		if e.pass(); e.advanceShutdown() {
			e.stop()
			return
		}
		if sleep := time.Until(e.wakeAt()); e.arm() && sleep > 0 {
			timer.Reset(sleep)
			select {
			case <-e.wake:
			case <-timer.C:
			case event := <-e.mail.events:
				e.now = time.Now()
				event()
			}
		}
		for range len(e.mail.events) {
			e.now = time.Now()
			(<-e.mail.events)()
		}
	}
}

// pass looks at what has changed, and starts the jobs that follow from it.
func (e *loop) pass() {
	e.tick()
	for _, q := range e.queues {
		e.drain(q, lane.Client)
		e.gaugePressure(q)
	}
	e.watchDisk()
	e.stepLanes()
	for _, q := range e.queues {
		e.applyRingPolicy(q)
	}
	e.applyDiskPolicy()
	e.writeDeadLetters()
	e.maybeCheckpoint()
}

// stepLanes serves the lines first, so that a lane which has just given something back cannot jump them.
func (e *loop) stepLanes() {
	for kind := range lineKinds {
		for _, q := range e.queues {
			for line := e.scheduler.line(&q.senders, kind); len(*line) > 0 && e.free(q, kind); {
				if h := line.first(kind); h != nil {
					e.step(h)
				}
			}
		}
	}
	e.scheduler.serveRoom(func(h *handle) {
		if h.room > 0 && h.room <= e.room(h) || h.shut && !e.overShare(h) {
			e.step(h)
		}
	})
	for h := e.scheduler.next(e.now); h != nil; h = e.scheduler.next(e.now) {
		e.step(h)
	}
}

func (e *loop) free(q *queue, kind lineKind) bool {
	switch kind {
	case replayTurn:
		return !e.replayAt.After(e.now)
	case worker:
		return e.working < workers
	case diskWorker:
		return e.diskJobs < diskWorkers
	default:
		return q.senders.free(kind) > 0
	}
}

// watchDisk has every lane step when the disk as a whole stops or starts being usable.
func (e *loop) watchDisk() {
	stuck := e.diskJobs >= diskWorkers && e.now.Sub(e.diskMovedAt) >= lane.DiskPatience
	if stalled := stuck || !e.checkpointer.secured; stalled != e.diskStalled {
		e.diskStalled = stalled
		e.touchAll()
	}
}

func (e *loop) touchAll() {
	for h := range e.lanes {
		e.scheduler.touch(h)
	}
}

// lanes yields the lanes of every signal.
func (e *loop) lanes(yield func(*handle) bool) {
	for _, q := range e.queues {
		for _, h := range q.lanes {
			if !yield(h) {
				return
			}
		}
	}
}

// wakeAt returns when the next pass is due, if no event comes first.
func (e *loop) wakeAt() time.Time {
	at := e.tickAt
	consider := func(t time.Time, matters bool) {
		if matters && t.After(e.now) {
			at = lane.Earlier(at, t)
		}
	}
	if len(e.scheduler.touched) > 0 {
		return e.now
	}
	for kind := range lineKinds {
		for _, q := range e.queues {
			if len(*e.scheduler.line(&q.senders, kind)) > 0 && e.free(q, kind) {
				return e.now // a later step gave it back
			}
		}
	}
	if alarms := e.scheduler.alarms; len(alarms) > 0 {
		consider(alarms[0].wakeAt, true)
	}
	for _, q := range e.queues {
		consider(q.pollAt, true)
		consider(q.mirrors.syncAt, q.mirrors.unsynced && q.ring.Fill() > 0)
		consider(e.checkpointer.nextAt, q.ring.Changes() != q.mirrors.checkpointed && e.set.durable())
	}
	consider(e.replayAt, len(e.scheduler.lines[replayTurn]) > 0)
	consider(e.diskMovedAt.Add(lane.DiskPatience), e.diskJobs >= diskWorkers)
	consider(e.phaseEnds, true)
	return at
}

// arm decides which record wakes the loop. While records keep coming it looks about once a batch, or when
// the poll is due; a record that it has not seen by then is younger than flush_timeout. In a run of records
// that are whole batches, it also looks after each reply. So those share a pass, and the system calls that send them.
func (e *loop) arm() (armed bool) {
	armed = true
	for _, q := range e.queues {
		bytes, awaited := 0, len(q.guests) > 0 || q.sealed && q.senders.busy == 0
		if !awaited && e.phase == lane.Running && q.pollAt.After(e.now) {
			bytes = q.intake.recordSize
		}
		armed = q.ring.Arm(bytes) && armed
	}
	return armed
}

// tick does what needs doing only now and then. It has no lane step.
func (e *loop) tick() {
	if e.tickAt.Sub(e.now) > tickSlack {
		return
	}
	e.tickAt, e.checkpointer.checkFiles = e.now.Add(tickInterval), true
	e.budget.RetryVolume()
	for _, q := range e.queues {
		e.expireLanes(q, laneIdleTime)
		q.intake.noLanes.Store(false)
	}
	e.survey()
}

// survey shows the reporter how every lane stands.
func (e *loop) survey() {
	hung := e.checkpointer.busy && e.now.Sub(e.checkpointer.since) >= lane.DiskPatience
	for _, q := range e.queues {
		view := signalView{
			stats: q.past, refusal: q.intake.refusal.Swap(nil), refused: q.intake.refused.Load(), strict: q.rules.Order == Strict && !q.rules.Paced,
		}
		for _, h := range q.lanes {
			h.rates.update(h.Lane, e.now)
			view.stats.Add(h.Stats())
			view.outage, hung = e.reporter.checkLane(h, e.now) || view.outage, hung || h.Stalled(e.now)
		}
		e.reporter.watch(q.signal, view, e.now)
	}
	if hung {
		e.reporter.diskFailed(errDiskHung, e.now)
	}
	e.reporter.tick(e.now)
}

// start runs a job off the loop, and then hands its result to a function on the loop.
func start[Result any](e *loop, job func() Result, done func(Result)) {
	e.running++
	mail := e.mail
	e.jobs.run(func() {
		result := job()
		mail.post(func() {
			e.running--
			done(result)
		})
	})
}

// mostIdle bounds the goroutines that wait for another job.
const mostIdle = 16

// runners are goroutines that outlast their jobs. A new one must grow its stack first,
// which is a quarter of the cost of sending a request.
type runners struct {
	next chan func()
	idle atomic.Int32
	all  sync.WaitGroup
}

func (r *runners) run(job func()) {
	select {
	case r.next <- job:
	default:
		r.all.Go(func() {
			for ; job != nil; r.idle.Add(-1) {
				job()
				if job = nil; r.idle.Add(1) <= mostIdle {
					job = <-r.next
				}
			}
		})
	}
}

// stop waits for the jobs, of which no more may come.
func (r *runners) stop() {
	close(r.next)
	r.all.Wait()
}
