package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
)

// shutdown goes through three phases. While draining, lanes keep sending. While stopping,
// attempts are cut short and what they achieved is written down. Then it is over.
type shutdown struct {
	drainUntil time.Time
	stopping   bool
	stopUntil  time.Time
	over       bool
}

func (s *shutdown) begun() bool { return !s.drainUntil.IsZero() }

// Close stops accepting, and sends for at most DrainTimeout while the backend takes data, or until
// ctx ends. The rest stays on disk; under Memory it is lost, and counted. Close may be repeated.
func (e *Engine) Close(ctx context.Context) error {
	e.post(func() { e.beginShutdown(e.set.DrainTimeout) })
	defer context.AfterFunc(ctx, func() { e.post(func() { e.beginShutdown(0) }) })()
	<-e.stopped
	select {
	case err := <-e.released:
		return err
	case <-time.After(diskPatience / 2):
		return fmt.Errorf("%s stays locked until the disk or the destination answers", e.set.Directory)
	}
}

func (e *Engine) beginShutdown(drain time.Duration) {
	if !e.shutdown.begun() {
		close(e.closing)
		for _, q := range e.queues {
			q.ring.Close()
			q.touchLanes()
		}
	}
	e.shutdown.drainUntil = earlier(e.shutdown.drainUntil, e.now.Add(drain))
}

// maySend is false once shutdown has no more use for the lane's backend. One that
// only asked for a pause is still up, and is waited for.
func (l *lane) maySend() bool {
	s, now := &l.engine.shutdown, l.engine.now
	if !s.begun() {
		return true
	}
	resumes := l.window.Throttled() && l.window.WakeAt(now).Before(s.drainUntil)
	return !s.stopping && now.Before(s.drainUntil) && (resumes || !l.window.Failing())
}

func (e *Engine) stepShutdown() {
	s := &e.shutdown
	if !s.begun() {
		return
	}
	putting := slices.ContainsFunc(e.queues, func(q *queue) bool { return !q.ring.Drained() })
	if s.stopping {
		s.over = !putting && e.jobs.running == 0 && len(e.touched) == 0 || e.due(s.stopUntil)
		return
	}
	sending := putting || e.anyLane(func(l *lane) bool { return !l.empty() && l.maySend() })
	if !sending || e.due(s.drainUntil) {
		s.stopping, s.stopUntil = true, e.now.Add(diskPatience)
		e.cancelSends()
		for _, q := range e.queues {
			q.touchLanes()
		}
		e.wakeAt = e.now
	}
}

// stop is the loop's last act.
func (e *Engine) stop() {
	e.dead.abandon()
	for _, q := range e.queues {
		var left int64
		for _, l := range q.lanes {
			for _, b := range l.held {
				if b.caller != nil {
					b.caller.reply(ErrClosed)
				}
			}
			left += l.ring.Items + l.log.items()
			if !e.durable() {
				l.count(func(t *Totals) { t.Dropped[Shutdown] += l.ring.Items })
				l.ring, l.held = Tier{}, nil
			}
		}
		q.closeLoss(e.now.Add(adviceInterval)) // cut short, but its totals are due
		if fields := []zap.Field{zap.Stringer("signal", q.signal), zap.Int64("items", left)}; left > 0 && e.durable() {
			e.set.Logger.Info("Unsent data stays queued for the next start.", fields...)
		} else if left > 0 {
			e.set.Logger.Error("Unsent data is lost, because durability is memory.", fields...)
		}
	}
	close(e.stopped)
	// The lock outlasts every job, so that none can write into the next owner's files.
	go func() {
		e.jobs.done.Wait()
		e.released <- e.closeFiles()
		close(e.released)
	}()
}
