package engine

import (
	"sync"
	"time"
)

// run is the loop. Each pass looks at what has changed and starts the jobs that follow from it.
func (e *Engine) run() {
	timer := time.NewTimer(tickInterval)
	defer timer.Stop()
	for {
		e.now, e.wakeAt = time.Now(), time.Time{}
		if e.pass(); e.shutdown.over {
			e.stop()
			return
		}
		armed := e.arm() // which can bring wakeAt forward
		if sleep := time.Until(e.wakeAt); armed && sleep > 0 {
			timer.Reset(sleep)
			select {
			case <-e.wake:
			case <-timer.C:
			case event := <-e.events:
				e.now = time.Now()
				event()
			}
		}
		for range len(e.events) {
			e.now = time.Now()
			(<-e.events)()
		}
	}
}

func (e *Engine) pass() {
	e.drainRings()
	for _, q := range e.queues {
		q.gaugePressure()
	}
	e.stepLanes()
	for _, q := range e.queues {
		q.relieve()
	}
	e.dead.write(e)
	e.tick()
	e.keep()
	e.stepShutdown()
	e.wakeForLanes()
}

// lanes yields the lanes of every signal.
func (e *Engine) lanes(yield func(*lane) bool) {
	for _, q := range e.queues {
		for _, l := range q.lanes {
			if !yield(l) {
				return
			}
		}
	}
}

func (e *Engine) anyLane(match func(*lane) bool) bool {
	for l := range e.lanes {
		if match(l) {
			return true
		}
	}
	return false
}

func (e *Engine) drainRings() {
	for _, q := range e.queues {
		q.drain()
	}
}

func (e *Engine) arm() bool {
	armed := true
	for _, q := range e.queues {
		armed = q.arm() && armed
	}
	return armed
}

// due reports whether a time has come, and if not, has the loop wake when it does.
func (e *Engine) due(t time.Time) bool {
	if !t.After(e.now) {
		return true
	}
	e.wakeAt = earlier(e.wakeAt, t)
	return false
}

// earlier returns the earlier of two times, of which zero is none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// localTime turns a stored time into one on the monotonic clock, and never one in the
// future, so that setting the wall clock back cannot hold data up.
func (e *Engine) localTime(unixNano int64) time.Time {
	return e.now.Add(-time.Duration(max(e.now.UnixNano()-unixNano, 0)))
}

// job runs off the loop and must not touch its state. The function that it returns runs on the loop.
type job func() (finish func())

type jobGroup struct {
	running int // the loop's count
	done    sync.WaitGroup
}

func (e *Engine) start(j job) {
	e.jobs.running++
	e.jobs.done.Go(func() {
		finish := j()
		e.post(func() {
			e.jobs.running--
			finish()
		})
	})
}

// post has the loop run an event, unless it has ended.
func (e *Engine) post(event func()) {
	select {
	case e.events <- event:
	case <-e.stopped:
	}
}

// call is post, but waits, and reports whether the event ran.
func (e *Engine) call(event func()) bool {
	ran := make(chan struct{})
	e.post(func() {
		event()
		close(ran)
	})
	select {
	case <-ran:
	case <-e.stopped:
	}
	select {
	case <-ran:
		return true
	default:
		return false
	}
}
