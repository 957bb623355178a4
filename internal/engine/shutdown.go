package engine

import (
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/lane"
)

type shutdown struct {
	phase     lane.Phase
	phaseEnds time.Time // at the latest
}

func (e *loop) beginShutdown(drain time.Duration) {
	if e.phase == lane.Running {
		e.phase = lane.Draining
		close(e.mail.closing)
		for _, q := range e.queues {
			q.ring.Close()
		}
	}
	if e.phase == lane.Draining {
		e.phaseEnds = lane.Earlier(e.phaseEnds, e.now.Add(drain))
		e.touchAll()
	}
}

// advanceShutdown moves on to the next phase if it can, and reports whether the last is over.
func (e *loop) advanceShutdown() (over bool) {
	if e.phase == lane.Running {
		return false
	}
	busy := slices.ContainsFunc(e.queues, func(q *queue) bool { return !q.ring.Drained() })
	late := !e.phaseEnds.After(e.now)
	if e.phase == lane.Stopping {
		return late || !busy && e.running == 0 && len(e.scheduler.touched) == 0
	}
	for h := range e.lanes {
		busy = busy || h.Draining()
	}
	if late || !busy {
		e.phase, e.phaseEnds = lane.Stopping, e.now.Add(lane.DiskPatience)
		e.cancelSends()
		e.touchAll()
	}
	return false
}

// stop is the loop's last act.
func (e *loop) stop() {
	for _, q := range e.queues {
		var left int64
		for _, h := range q.lanes {
			plan := h.Stop()
			e.act(q, h, &plan)
			s := h.Stats()
			left += s.Ring.Items + s.Log.Items + s.Dropped[Shutdown]
		}
		e.reporter.stopped(q.signal, left, e.set.durable())
	}
	e.reporter.stopping = true
	e.survey()
	e.reporter.close()
	close(e.mail.stopped)
	// The lock outlasts every job, so that none can write into the next owner's files.
	go func() {
		e.jobs.stop()
		e.released <- e.closeFiles()
		close(e.released)
	}()
}
