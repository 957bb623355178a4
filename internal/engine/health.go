package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
)

const (
	tickInterval = time.Second
	// calmTime is how long trouble must stay away to have ended, so that flapping is one episode.
	calmTime = 3 * time.Second
	// Strict order is judged over strictPeriod. Advice is repeated at most once per adviceInterval.
	strictPeriod   = 5 * time.Second
	adviceInterval = 10 * time.Minute
)

// episode is a stretch of trouble, which gets one log line when it begins and one when it ends.
type episode struct {
	began, seen time.Time
	before      Totals
	cause       string
	calm        time.Duration // how long it must stay away to have ended
}

// see reports whether the trouble is new.
func (p *episode) see(now time.Time, before Totals, cause string) (began bool) {
	if began = !p.active(); began {
		*p = episode{began: now, before: before, cause: cause, calm: calmTime}
	}
	p.seen = now
	return began
}

func (p *episode) active() bool { return !p.began.IsZero() }

// ends reports, once, that the trouble is over, with a field for how long it lasted.
func (p *episode) ends(now time.Time) (zap.Field, bool) {
	if !p.active() || now.Sub(p.seen) < p.calm {
		return zap.Skip(), false
	}
	lasted := zap.Duration("lasted", p.seen.Sub(p.began).Round(time.Millisecond))
	p.began = time.Time{}
	return lasted, true
}

type health struct {
	tickAt   time.Time
	disk     episode
	reported string
}

type queueHealth struct {
	outage, spill, loss, full episode
	refused, refusedBefore    int64
	warnAt                    time.Time
	strict                    struct {
		at     time.Time
		before Totals
		queued int64
	}
}

func (q *queue) logger() *zap.Logger {
	return q.engine.set.Logger.With(zap.Stringer("signal", q.signal))
}

func (e *Engine) noteDiskTrouble(err error) {
	if e.health.disk.see(e.now, Totals{}, err.Error()) {
		e.set.Logger.Error("The disk is failing or full. What it cannot take is acknowledged only on delivery.", zap.Error(err))
		e.reportHealth()
	}
}

func (q *queue) noteOutage(l *lane) {
	if q.health.outage.see(q.engine.now, q.totals, l.lastFailure) {
		fields := []zap.Field{zap.String("reason", l.lastFailure)}
		if l.tenant != "" {
			fields = append(fields, zap.Stringer("tenant", l.tenant))
		}
		q.logger().Warn("The backend is not taking data. It stays queued, and will be retried.", fields...)
		q.engine.reportHealth()
	}
}

func (q *queue) noteSpill() {
	if q.health.spill.see(q.engine.now, q.totals, "") {
		q.logger().Info("Spilling to disk.")
	}
}

// noteLoss comes before the loss is counted.
func (q *queue) noteLoss(reason, detail string) {
	loss := &q.health.loss
	if gap := q.engine.now.Sub(loss.seen); loss.see(q.engine.now, q.totals, reason) {
		if gap < adviceInterval {
			loss.calm = adviceInterval // it keeps coming back, perhaps with every request
		}
		fields := []zap.Field{zap.String("reason", reason)}
		if detail != "" {
			fields = append(fields, zap.String("detail", detail))
		}
		q.logger().Error("Data is being given up.", fields...)
	}
}

func (q *queue) noteWarning(warning string) {
	if now := q.engine.now; !now.Before(q.health.warnAt) {
		q.health.warnAt = now.Add(adviceInterval)
		q.logger().Warn("The backend took the data with a warning.", zap.String("warning", warning))
	}
}

// tick does what needs doing only now and then.
func (e *Engine) tick() {
	if !e.due(e.health.tickAt) {
		return
	}
	e.health.tickAt = e.now.Add(tickInterval)
	e.due(e.health.tickAt)

	hung := e.keeper.busy && e.now.Sub(e.keeper.since) >= diskPatience
	if hung || e.anyLane(func(l *lane) bool { return l.log.busy && l.logStalled() }) {
		e.noteDiskTrouble(errDiskHung)
	}
	e.keeper.check = true
	if e.anyLane(func(l *lane) bool { return l.log.usage.Disk > 0 }) {
		e.jobs.done.Go(e.logFS.Forget) // or a segment that someone has deleted would not be missed
	}
	e.disk.roomChanged = true // in case what a lane waits for has stalled
	if lasted, ok := e.health.disk.ends(e.now); ok {
		e.set.Logger.Info("The disk has stopped failing.", lasted)
	}
	for _, q := range e.queues {
		q.expireLanes(laneIdleTime)
		q.watch()
		q.closeEpisodes(e.now)
		q.adviseOnOrder()
	}
	e.reportHealth()
}

// watch keeps the episodes going whose trouble is a state rather than an event.
func (q *queue) watch() {
	h, now := &q.health, q.engine.now
	// A lane fails until data gets through, even if all that it held has been dropped.
	if i := slices.IndexFunc(q.lanes, func(l *lane) bool { return l.window.Failing() }); i >= 0 {
		q.noteOutage(q.lanes[i])
		// While the outage lasts, so does what it causes, however far apart the evictions or the callers are.
		for _, effect := range []*episode{&h.loss, &h.full} {
			if effect.active() {
				effect.seen = now
			}
		}
	}
	if h.spill.active() && slices.ContainsFunc(q.lanes, func(l *lane) bool { return l.log.items() > 0 }) {
		h.spill.seen = now
	}
	if refused := q.refused.Load(); refused > h.refused {
		if h.full.see(now, q.totals, "") {
			h.refusedBefore = h.refused
			q.logger().Warn("The queue is refusing data. Its senders get an error.")
		}
		h.refused = refused
	}
}

func (q *queue) closeEpisodes(now time.Time) {
	h, t := &q.health, &q.totals
	if lasted, ok := h.outage.ends(now); ok {
		q.logger().Info("The outage is over.", lasted, zap.Int64("failed_requests", t.Retries-h.outage.before.Retries+1))
	}
	if lasted, ok := h.spill.ends(now); ok {
		q.logger().Info("The log is empty again.", lasted,
			zap.Int64("spilled_items", t.Spilled-h.spill.before.Spilled), zap.Int64("replayed_items", t.Replayed-h.spill.before.Replayed))
	}
	if lasted, ok := h.full.ends(now); ok {
		q.logger().Info("The queue has stopped refusing data.", lasted, zap.Int64("refused_items", h.refused-h.refusedBefore))
	}
	q.closeLoss(now)
}

func (q *queue) closeLoss(now time.Time) {
	lasted, ok := q.health.loss.ends(now)
	if !ok {
		return
	}
	before := &q.health.loss.before
	fields := []zap.Field{lasted, zap.Int64("dead_lettered_items", q.totals.DeadLettered-before.DeadLettered)}
	for _, reason := range DropReasons {
		if items := q.totals.Dropped[reason] - before.Dropped[reason]; items > 0 {
			fields = append(fields, zap.Int64(reason.String()+"_items", items))
		}
	}
	q.logger().Warn("No more data is being given up.", fields...)
}

// adviseOnOrder speaks up when a strict queue has grown over a period in which no request failed.
func (q *queue) adviseOnOrder() {
	s, now := &q.health.strict, q.engine.now
	if q.order != Strict || now.Before(s.at) {
		return
	}
	var queued int64
	behind := false
	for _, l := range q.lanes {
		queued += l.ring.Items + l.log.items()
		behind = behind || l.window.Sending() > 0 && (l.hasBacklog() || len(l.held) > 3)
	}
	limiting := behind && s.queued > 0 && queued >= s.queued && q.totals.Retries == s.before.Retries && q.totals.Delivered > s.before.Delivered
	s.at, s.before, s.queued = now.Add(strictPeriod), q.totals, queued
	if limiting && q.engine.set.ReplayRate == 0 {
		s.at, s.queued = now.Add(adviceInterval), 0
		q.logger().Warn("Strict order limits throughput: it sends one batch per round trip, and data comes faster. " +
			"Raise batch.max_size, or set queue.order to oldest_first if the backend takes data out of order.")
	}
}

func (e *Engine) reportHealth() {
	var trouble error
	if e.health.disk.active() {
		trouble = fmt.Errorf("the disk is failing or full: %s", e.health.disk.cause)
	}
	for _, q := range e.queues {
		if q.health.outage.active() {
			trouble = errors.Join(trouble, fmt.Errorf("the backend is not taking %s: %s", q.signal, q.health.outage.cause))
		}
		if q.health.full.active() {
			trouble = errors.Join(trouble, fmt.Errorf("the queue is refusing %s", q.signal))
		}
	}
	text := ""
	if trouble != nil {
		text = trouble.Error()
	}
	if text != e.health.reported && e.set.OnHealth != nil {
		e.health.reported = text
		e.set.OnHealth(trouble)
	}
}
