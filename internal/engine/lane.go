package engine

import (
	"hash/crc32"
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// lane is the data of one signal and one tenant, with its own backlog and retry state.
type lane struct {
	engine *Engine
	queue  *queue
	gate
	folder   string
	named    bool
	metadata map[string][]string

	held   []*batch // those that the log does not have, oldest first
	ring   Tier
	log    laneLog
	window *delivery.Window[*batch]
	freshness

	totals        Totals
	lastFailure   string
	since, usedAt time.Time
	reasons
}

func newLane(q *queue, folder string) *lane {
	e := q.engine
	l := &lane{
		engine: e, queue: q, folder: folder, since: e.now, usedAt: e.now,
		freshness: freshness{replaySenders: 1, liveAt: e.now},
		window: delivery.New[*batch](delivery.Settings{
			Senders: e.set.Senders, Strict: q.order == Strict, Divisible: q.signal.Divisible(),
			BatchSize: q.batchSize, Retry: e.set.Retry,
		}),
	}
	l.open.set(true)
	l.touch()
	return l
}

// name gives the lane its tenant, and opens it to callers.
func (l *lane) name(tenant queuedir.Tenant) {
	l.named, l.tenant, l.metadata = true, tenant, tenant.Metadata()
	l.hint = crc32.ChecksumIEEE([]byte(tenant))
	q := l.queue
	q.byTenant[tenant] = l
	q.gatesMu.Lock()
	q.gates[tenant] = &l.gate
	q.gatesMu.Unlock()
}

// step does all that the lane can do now, and leaves word of what it waits for.
func (l *lane) step() {
	l.sweep()
	l.dispatch()
	l.seal()
	if l.engine.durable() {
		l.tendLog()
	}
	l.turnAwayCallers()
	l.stuck.Store(l.lagging() && !l.canSpill())
	l.open.set(!l.overShare())
	l.due(l.window.WakeAt(l.engine.now))
}

func (l *lane) count(add func(*Totals)) {
	add(&l.totals)
	add(&l.queue.totals)
}

func (l *lane) empty() bool { return len(l.held) == 0 && l.log.items() == 0 }

func (l *lane) lagging() bool { return l.window.Failing() || l.hasBacklog() }

// hasBacklog reports whether the log has items that were never begun.
func (l *lane) hasBacklog() bool { return l.log.waiting(logstore.Unread) }

// firstInRing returns the oldest batch that takes up ring space, or nil.
func (l *lane) firstInRing() *batch {
	for _, b := range l.held {
		if b.records != nil {
			return b
		}
	}
	return nil
}

// oldest returns when the oldest queued item was accepted, or zero.
func (l *lane) oldest() (t time.Time) {
	if b := l.firstInRing(); b != nil {
		t = b.oldest
	}
	for _, p := range l.window.Pieces() {
		for entry := range p.Batch.entries(p.Range) {
			t = earlier(t, l.engine.localTime(entry.Oldest))
		}
	}
	for _, ahead := range l.log.ahead {
		if len(ahead) > 0 {
			t = earlier(t, l.engine.localTime(ahead[0].Oldest))
		}
	}
	return t
}
