package engine

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

const (
	// calmTime is how long trouble must stay away to have ended, so that flapping is one episode.
	calmTime = 3 * time.Second
	// Strict order is judged over strictPeriod. Advice is repeated at most once per adviceInterval.
	strictPeriod   = 5 * time.Second
	adviceInterval = 10 * time.Minute
)

var errDiskHung = errors.New("the disk does not answer")

// reporter turns what happens into log lines and a health status. The loop calls it. What may block,
// the logger and the health hook, runs on a goroutine of its own, and what that cannot keep up with is left out.
type reporter struct {
	logger   *zap.Logger
	onHealth func(error)
	outbox   chan func()
	written  chan struct{}
	leftOut  atomic.Int64

	disk    episode
	signals [len(otlpwire.Signals)]signalEpisodes
	health  string // as last reported
}

// episode is a stretch of trouble, which gets one log line when it begins and one when it ends.
type episode struct {
	began, seen time.Time
	cause       string
	calm        time.Duration // how long it must stay away to have ended
	before      int64         // a total, when it began
}

// see reports whether the trouble is new.
func (p *episode) see(now time.Time, cause string, before int64) (began bool) {
	if began = !p.active(); began {
		*p = episode{began: now, cause: cause, calm: calmTime, before: before}
	}
	p.seen = now
	return began
}

func (p *episode) active() bool { return !p.began.IsZero() }

// end reports, once, that the trouble is over, with a field for how long it lasted.
func (p *episode) end(now time.Time) (zap.Field, bool) {
	if !p.active() || now.Sub(p.seen) < p.calm {
		return zap.Skip(), false
	}
	lasted := zap.Duration("lasted", p.seen.Sub(p.began).Round(time.Millisecond))
	p.began = time.Time{}
	return lasted, true
}

type signalEpisodes struct {
	outage, spill, loss, full episode
	lost                      Totals // in the episode of loss
	spilled                   int64  // in the episode of spilling
	last                      signalView
	warnAt, strictAt          time.Time
	strictBefore              signalView
}

// signalView is how a signal stands at a tick.
type signalView struct {
	stats   lane.Stats
	refused int64
	strict  bool       // nothing but its order limits its rate
	paused  *lane.Lane // any lane that is
}

func (v *signalView) add(l *lane.Lane) {
	if v.stats.Add(l.Stats()); l.Trouble().Paused {
		v.paused = l
	}
}

func newReporter(logger *zap.Logger, onHealth func(error)) *reporter {
	r := &reporter{logger: logger, onHealth: onHealth, outbox: make(chan func(), 256), written: make(chan struct{})}
	go func() {
		defer close(r.written)
		for write := range r.outbox {
			if write(); len(r.outbox) == 0 && r.leftOut.Load() > 0 {
				logger.Warn("The logger was too slow, and lines were left out.", zap.Int64("lines", r.leftOut.Swap(0)))
			}
		}
	}()
	return r
}

func (r *reporter) close() { close(r.outbox) }

// await gives the last lines a moment to be written. It is for any goroutine.
func (r *reporter) await() {
	select {
	case <-r.written:
	case <-time.After(lane.DiskPatience / 2):
	}
}

func (r *reporter) emit(write func()) (taken bool) {
	select {
	case r.outbox <- write:
		return true
	default:
		return false
	}
}

func (r *reporter) log(level zapcore.Level, message string, fields ...zap.Field) {
	if !r.emit(func() { r.logger.Log(level, message, fields...) }) {
		r.leftOut.Add(1)
	}
}

func signalField(signal otlpwire.Signal) zap.Field { return zap.Stringer("signal", signal) }

func (r *reporter) diskFailed(err error, now time.Time) {
	if r.disk.see(now, err.Error(), 0) {
		r.log(zap.ErrorLevel, "The disk is failing or full. What it cannot take is acknowledged only on delivery.", zap.Error(err))
		r.reportHealth()
	}
}

// checkLane begins an outage if a lane has paused.
func (r *reporter) checkLane(signal otlpwire.Signal, l *lane.Lane, now time.Time) {
	s := &r.signals[signal]
	if t := l.Trouble(); t.Paused && s.outage.see(now, t.Last.Reason, s.last.stats.Retries) {
		tenant, _ := l.Tenant()
		r.log(zap.WarnLevel, "The backend is not taking data. It stays queued, and will be retried.",
			signalField(signal), zap.String("reason", t.Last.Reason), tenantField(tenant))
		r.reportHealth()
	}
}

func tenantField(tenant queuedir.Tenant) zap.Field {
	if tenant == "" {
		return zap.Skip()
	}
	return zap.Stringer("tenant", tenant)
}

func (r *reporter) notice(signal otlpwire.Signal, n lane.Notice, now time.Time) {
	switch s := &r.signals[signal]; n.Kind {
	case lane.Spilled:
		if s.spill.see(now, "", s.last.stats.Replayed) {
			s.spilled = 0
			r.log(zap.InfoLevel, "Spilling to disk.", signalField(signal))
		}
		s.spilled += n.Items
	case lane.Warned:
		if !now.Before(s.warnAt) {
			s.warnAt = now.Add(adviceInterval)
			r.log(zap.WarnLevel, "The backend took the data with a warning.", signalField(signal), zap.String("warning", n.Detail))
		}
	case lane.Dropped:
		r.reportLoss(signal, n.Reason.String(), n.Detail, now)
		s.lost.Dropped[n.Reason] += n.Items
	case lane.DeadLettered:
		r.reportLoss(signal, "dead-lettered", n.Detail, now)
		s.lost.DeadLettered += n.Items
	}
}

func (r *reporter) reportLoss(signal otlpwire.Signal, reason, detail string, now time.Time) {
	s := &r.signals[signal]
	if gap := now.Sub(s.loss.seen); s.loss.see(now, reason, 0) {
		if s.lost = (Totals{}); gap < adviceInterval {
			s.loss.calm = adviceInterval // it keeps coming back, perhaps with every request
		}
		fields := []zap.Field{signalField(signal), zap.String("reason", reason)}
		if detail != "" {
			fields = append(fields, zap.String("detail", detail))
		}
		r.log(zap.ErrorLevel, "Data is being given up.", fields...)
	}
}

// watch keeps the episodes going whose trouble is a state rather than an event, and ends those that are over.
func (r *reporter) watch(signal otlpwire.Signal, v signalView, now time.Time) {
	s, field := &r.signals[signal], signalField(signal)
	// A lane fails until data gets through, even if all that it held has been dropped.
	if v.paused != nil {
		r.checkLane(signal, v.paused, now)
		// While the outage lasts, so does what it causes, however far apart the evictions or the callers are.
		for _, effect := range []*episode{&s.loss, &s.full} {
			if effect.active() {
				effect.seen = now
			}
		}
	}
	if s.spill.active() && v.stats.Log.Items > 0 {
		s.spill.seen = now
	}
	if v.refused > s.last.refused && s.full.see(now, "", s.last.refused) {
		r.log(zap.WarnLevel, "The queue is refusing data. Its senders get an error.", field)
	}
	s.last = v

	if lasted, ok := s.outage.end(now); ok {
		r.log(zap.InfoLevel, "The outage is over.", field, lasted, zap.Int64("failed_requests", v.stats.Retries-s.outage.before))
	}
	if lasted, ok := s.spill.end(now); ok {
		r.log(zap.InfoLevel, "The disk queue is empty again.", field, lasted,
			zap.Int64("spilled_items", s.spilled), zap.Int64("replayed_items", v.stats.Replayed-s.spill.before))
	}
	if lasted, ok := s.full.end(now); ok {
		r.log(zap.InfoLevel, "The queue has stopped refusing data.", field, lasted, zap.Int64("refused_items", v.refused-s.full.before))
	}
	r.endLoss(signal, now)
	r.adviseOnOrder(signal, v, now)
}

func (r *reporter) endLoss(signal otlpwire.Signal, now time.Time) {
	s := &r.signals[signal]
	if lasted, ok := s.loss.end(now); ok {
		fields := []zap.Field{signalField(signal), lasted, zap.Int64("dead_lettered_items", s.lost.DeadLettered)}
		for _, reason := range lane.DropReasons {
			if items := s.lost.Dropped[reason]; items > 0 {
				fields = append(fields, zap.Int64(reason.String()+"_items", items))
			}
		}
		r.log(zap.WarnLevel, "No more data is being given up.", fields...)
	}
}

// adviseOnOrder speaks up when a strict queue's backlog has grown over a period in which no request failed.
func (r *reporter) adviseOnOrder(signal otlpwire.Signal, v signalView, now time.Time) {
	s := &r.signals[signal]
	if !v.strict || now.Before(s.strictAt) {
		return
	}
	before := s.strictBefore.stats
	s.strictAt, s.strictBefore = now.Add(strictPeriod), v
	if before.Log.Items > 0 && v.stats.Log.Items > before.Log.Items && v.stats.Retries == before.Retries && v.stats.Delivered > before.Delivered {
		s.strictAt, s.strictBefore = now.Add(adviceInterval), signalView{}
		r.log(zap.WarnLevel, "Strict order limits throughput: it sends one batch per round trip, and data comes faster. "+
			"Raise batch.max_size, or set queue.order to per_source.", signalField(signal))
	}
}

func (r *reporter) tick(now time.Time) {
	if lasted, ok := r.disk.end(now); ok {
		r.log(zap.InfoLevel, "The disk has stopped failing.", lasted)
	}
	r.reportHealth()
}

// stopped gives a signal's last lines.
func (r *reporter) stopped(signal otlpwire.Signal, unsent int64, kept bool) {
	r.endLoss(signal, r.signals[signal].loss.seen.Add(adviceInterval)) // cut short, but its totals are due
	if items := zap.Int64("items", unsent); unsent > 0 && kept {
		r.log(zap.InfoLevel, "Unsent data stays queued for the next start.", signalField(signal), items)
	} else if unsent > 0 {
		r.log(zap.ErrorLevel, "Unsent data is lost, because durability is memory.", signalField(signal), items)
	}
}

func (r *reporter) reportHealth() {
	var trouble error
	if r.disk.active() {
		trouble = fmt.Errorf("the disk is failing or full: %s", r.disk.cause)
	}
	for _, signal := range otlpwire.Signals {
		if s := &r.signals[signal]; s.outage.active() {
			trouble = errors.Join(trouble, fmt.Errorf("the backend is not taking %s: %s", signal, s.outage.cause))
		}
		if r.signals[signal].full.active() {
			trouble = errors.Join(trouble, fmt.Errorf("the queue is refusing %s", signal))
		}
	}
	text := ""
	if trouble != nil {
		text = trouble.Error()
	}
	if text != r.health && r.onHealth != nil && r.emit(func() { r.onHealth(trouble) }) {
		r.health = text
	}
}
