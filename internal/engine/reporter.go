package engine

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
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

// The lines that give the causes of trouble.
const (
	outageLine   = "The backend is not taking data. It stays queued, and will be retried."
	deferredLine = "Data that was set aside, so that the rest could pass, keeps failing. It stays queued, and will be retried."
	lossLine     = "Data is being given up."
	fullLine     = "The queue is refusing data. Its senders get an error."
	diskLine     = "The disk is failing or full. What it cannot take is acknowledged only on delivery."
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

	causes   causes
	tallyAt  time.Time // when the causes that were left out may next be told
	stopping bool
	disk     episode
	signals  [len(otlpwire.Signals)]signalEpisodes
	health   string // as last reported
}

// episode is a stretch of trouble, which gets a log line for each cause, and one when it ends.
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

// end gives an episode its closing line if the trouble is over, or at shutdown. It reports whether it did.
func (r *reporter) end(p *episode, now time.Time, level zapcore.Level, over, unfinished string, fields ...zap.Field) bool {
	if !p.active() || now.Sub(p.seen) < p.calm && !r.stopping {
		return false
	}
	if r.stopping && unfinished != "" && p.seen.Equal(now) {
		level, over = zap.WarnLevel, unfinished
	}
	r.log(level, over, append(fields, zap.Duration("lasted", p.seen.Sub(p.began).Round(time.Millisecond)))...)
	p.began = time.Time{}
	return true
}

type signalEpisodes struct {
	outage, deferred, spill, loss, full episode
	lost                                Totals // in the episode of loss
	spilled                             int64  // in the episode of spilling
	last                                signalView
	warnAt, strictAt                    time.Time
	strictBefore                        signalView
}

// signalView is how a signal stands at a tick.
type signalView struct {
	stats   lane.Stats
	refused int64
	refusal *cause // the latest since the last tick
	strict  bool   // nothing but its order limits its rate
	outage  bool   // a lane has paused
}

func newReporter(logger *zap.Logger, onHealth func(error)) *reporter {
	logger = logger.WithOptions(zap.AddStacktrace(zap.DPanicLevel)) // no failure here is the code's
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
	text := err.Error()
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		text = errno.Error() // whichever file met it
	}
	if r.causes.admit(class{message: diskLine}, cause{text: text}, now.Add(causeMemory)) {
		r.log(zap.ErrorLevel, diskLine, zap.Error(err))
	}
	if r.disk.see(now, err.Error(), 0) {
		r.reportHealth()
	}
}

// checkLane tells why a lane has paused, if it has. It reports whether that is an outage: a deferred
// lane has only data that failed while the backend took the rest, and a resend reports to its operator.
func (r *reporter) checkLane(h *handle, now time.Time) (outage bool) {
	s, t := &r.signals[h.signal], h.Trouble()
	if !t.Paused || h.forLetters || h.Deferred() && h.Empty() {
		return false
	}
	p, message := &s.outage, outageLine
	if h.Deferred() {
		p, message = &s.deferred, deferredLine
	}
	tenant, _ := h.Tenant()
	if r.causes.admit(class{h.signal, message, t.Last.Kind().String() + summary(t.Last.Reason)}, cause{tenant, t.Last.Reason}, now.Add(causeMemory)) {
		r.log(zap.WarnLevel, message, signalField(h.signal), zap.String("reason", t.Last.Reason), tenantField(tenant))
	}
	if p.see(now, t.Last.Reason, s.last.stats.Retries) {
		r.reportHealth()
	}
	return !h.Deferred()
}

// summary returns the start of a reason, which is in Carrier's words.
func summary(reason string) string {
	start, _, _ := strings.Cut(reason, ":")
	return start
}

func tenantField(tenant queuedir.Tenant) zap.Field {
	if tenant == "" {
		return zap.Skip()
	}
	return zap.Stringer("tenant", tenant)
}

func (r *reporter) notice(signal otlpwire.Signal, tenant queuedir.Tenant, n lane.Notice, now time.Time) {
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
		if n.Reason != Purged { // its task has a line
			r.reportLoss(signal, n.Reason.String(), "", cause{tenant, n.Detail}, now)
			s.lost.Dropped[n.Reason] += n.Items
		}
	case lane.DeadLettered:
		r.reportLoss(signal, "dead-lettered", summary(n.Detail), cause{tenant, n.Detail}, now)
		s.lost.DeadLettered += n.Items
	}
}

func (r *reporter) reportLoss(signal otlpwire.Signal, reason, sort string, c cause, now time.Time) {
	s := &r.signals[signal]
	if gap := now.Sub(s.loss.seen); s.loss.see(now, reason, 0) {
		if s.lost = (Totals{}); gap < adviceInterval {
			s.loss.calm = adviceInterval // it keeps coming back, perhaps with every request
		}
	}
	if r.causes.admit(class{signal, lossLine, reason + sort}, c, now.Add(adviceInterval)) {
		fields := []zap.Field{signalField(signal), zap.String("reason", reason), tenantField(c.tenant)}
		if c.text != "" {
			fields = append(fields, zap.String("detail", c.text))
		}
		r.log(zap.ErrorLevel, lossLine, fields...)
	}
}

// watch keeps the episodes going whose trouble is a state rather than an event, and ends those that are over.
func (r *reporter) watch(signal otlpwire.Signal, v signalView, now time.Time) {
	s, field := &r.signals[signal], signalField(signal)
	// A lane fails until data gets through, even if all that it held has been dropped.
	if v.outage {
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
	if v.refusal != nil {
		s.full.see(now, "", s.last.refused)
		if c := *v.refusal; r.causes.admit(class{signal, fullLine, ""}, c, now.Add(adviceInterval)) {
			r.log(zap.WarnLevel, fullLine, field, zap.String("reason", c.text), tenantField(c.tenant))
		}
	}
	s.last = v

	if r.end(&s.outage, now, zap.InfoLevel, "The outage is over.", "The outage is still going on at shutdown.",
		field, zap.Int64("failed_requests", v.stats.Retries-s.outage.before)) {
		r.causes.forget(now, signal, outageLine)
	}
	if r.end(&s.deferred, now, zap.InfoLevel, "The data that was set aside has stopped failing.", "The data that was set aside is still failing at shutdown.", field) {
		r.causes.forget(now, signal, deferredLine)
	}
	if v.stats.Log.Items == 0 { // otherwise, at shutdown, the line about unsent data closes it
		r.end(&s.spill, now, zap.InfoLevel, "The disk queue is empty again.", "", field,
			zap.Int64("spilled_items", s.spilled), zap.Int64("replayed_items", v.stats.Replayed-s.spill.before))
	}
	if r.end(&s.full, now, zap.InfoLevel, "The queue has stopped refusing data.", "The queue was refusing data until shutdown.",
		field, zap.Int64("refused_items", v.refused-s.full.before)) {
		r.causes.forget(now, signal, fullLine)
	}
	lost := []zap.Field{field, zap.Int64("dead_lettered_items", s.lost.DeadLettered)}
	for _, reason := range lane.DropReasons {
		if items := s.lost.Dropped[reason]; items > 0 {
			lost = append(lost, zap.Int64(reason.String()+"_items", items))
		}
	}
	if r.end(&s.loss, now, zap.WarnLevel, "No more data is being given up.", "", lost...) {
		r.causes.forget(now, signal, lossLine)
	}
	r.adviseOnOrder(signal, v, now)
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
	if r.stopping && now.Sub(r.disk.seen) < calmTime {
		r.disk.seen = now // a disk is tried only now and then
	}
	if r.end(&r.disk, now, zap.InfoLevel, "The disk has stopped failing.", "The disk is still failing at shutdown.") {
		r.causes.forget(now, 0, diskLine)
	}
	r.causes.forget(now, 0, "")
	if r.causes.leftOut > 0 && (r.stopping || !now.Before(r.tallyAt)) {
		r.log(zap.WarnLevel, "Lines were left out, for more tenants or replies like those above. carrierctl status shows every tenant.",
			zap.Int64("lines", r.causes.leftOut))
		r.causes.leftOut, r.tallyAt = 0, now.Add(causeMemory)
	}
	if !r.stopping {
		r.reportHealth()
	}
}

// taskEnded records what an operator has had done.
func (r *reporter) taskEnded(task Task, p Progress, finished bool) {
	r.log(zap.InfoLevel, "A task of carrierctl has ended.", zap.Bool("purge", task.Purge), zap.Bool("dead_letters", task.DeadLetters),
		zap.Int64("delivered_items", p.Delivered), zap.Int64("purged_items", p.Purged), zap.Int64("left_items", p.Left), zap.Bool("finished", finished))
}

// stopped gives a signal's last line.
func (r *reporter) stopped(signal otlpwire.Signal, unsent int64, kept bool) {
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
