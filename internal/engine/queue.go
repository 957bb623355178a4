package engine

import (
	"bytes"
	"cmp"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/ringqueue"
)

const (
	// maxLanes bounds the live lanes of a signal. At that limit, up to maxRetiring refused ones make way at a time.
	maxLanes    = 4096
	maxRetiring = 256
	// laneIdleTime is how long an empty lane lives.
	laneIdleTime = time.Minute
	// longestPoll is the longest that a record goes unseen while more keep coming.
	longestPoll = 200 * time.Millisecond
)

// queue is the loop's side of one signal: a ring, and the lanes that it feeds.
type queue struct {
	signal   otlpwire.Signal
	rules    lane.Rules
	ring     *ringqueue.Ring
	ringSize int
	intake   *intake
	senders  senders

	lanes       []*handle
	byFolder    map[string]*handle
	byTenant    map[queuedir.Tenant]*handle // not the deferred lanes
	onTrial     int                         // lanes that may be let in beyond the limit
	retiring    int
	past        lane.Stats // of lanes that have expired, and of damage that belongs to none
	ringDamage  int64      // the items of that damage
	deliveredAt time.Time

	drained  []ringqueue.Record // a buffer for drain
	guests   []*lane.Guest      // that wait for the ring to be drained
	pollAt   time.Time
	sealed   bool      // the latest record came compressed, and so was a whole batch
	inTheWay time.Time // while the ring is filling: records up to this time
	gaugedAt time.Time
	mirrors  mirrorState
}

// handle is a lane, with what the loop keeps for it.
type handle struct {
	*lane.Lane
	senders *senders
	signal  otlpwire.Signal
	folder  string
	since   time.Time
	gate    *gate         // nil until a caller or a record has named the lane
	log     *logstore.Log // the job's while there is one; nil until it is needed

	forLetters bool // it only resends dead letters, and has no folder
	parked     bool // under DrainOnly, no task has chosen it
	failure    failure
	rates      rates

	use        lane.Use // as counted
	tenantDisk int64    // what of it is counted for its tenant, once that is known
	probing    bool     // its senders are counted as probes
	waits
}

func (e *loop) openQueue(signal otlpwire.Signal, heap *ringqueue.HeapShare) (*queue, error) {
	set := e.set.ring(signal)
	set.Wake, set.Heap = e.wake, heap
	ring, damage, err := ringqueue.Open(set)
	if err != nil {
		return nil, err
	}
	q := &queue{
		signal: signal, rules: e.set.rules(signal, e.codecs.wire.Codec, e.now), ring: ring, ringSize: max(set.Shards, 1) * set.ShardSize,
		senders: senders{most: e.set.Senders}, byFolder: map[string]*handle{}, byTenant: map[queuedir.Tenant]*handle{},
	}
	q.intake = &intake{
		signal: signal, ring: ring, recordSize: min(q.rules.BatchSize, set.ShardSize/2), keys: queuedir.NewTenantKeys(e.set.MetadataKeys),
		wire: e.codecs.wire, rejects: e.set.Policy == Reject, blockTimeout: e.set.BlockTimeout, mail: e.mail,
		appraiser: appraiser{wire: e.codecs.wire, rules: &q.rules},
		openGate:  func(tenant queuedir.Tenant) *gate { return e.openGate(q, tenant) },
		host:      func(guest *lane.Guest, cause error) { e.host(q, guest, cause) },
		withdraw: func(guest *lane.Guest) {
			guest.Withdrawn = true
			e.scheduler.touch(e.laneOf(q, queuedir.Tenant(guest.Key)))
		},
	}
	e.queues = append(e.queues, q)
	if e.set.multiTenant() {
		q.senders.kept = min(max(e.set.Senders/4, 1), e.set.Senders-1)
	} else {
		q.intake.only = e.laneOf(q, "").gate
	}
	for _, d := range damage {
		q.ringDamage += int64(d.Items)
		e.discarded(signal, int64(d.Items), Damaged, d.Error())
	}
	e.drain(q, lane.Disk)
	return q, nil
}

// drain hands the ring's new records to their lanes.
func (e *loop) drain(q *queue, origin lane.Origin) {
	records := q.drained[:0]
	complete := q.ring.Drain(func(r ringqueue.Record) { records = append(records, r) })
	if !q.rules.Order.Ordered() {
		// Merge the shards: requests that came together are alike, and compress better side by side.
		slices.SortStableFunc(records, func(a, b ringqueue.Record) int { return cmp.Compare(a.Time(), b.Time()) })
	}
	var h *handle
	for _, r := range records {
		if key := r.Key(); h == nil || string(key) != string(h.gate.tenant) {
			if h = q.byTenant[queuedir.Tenant(key)]; h == nil {
				h = e.laneOf(q, queuedir.Tenant(key))
			}
			e.scheduler.touch(h)
		}
		record := lane.Record{Ref: r, Size: r.RawSize(), Items: r.Items(), Time: r.Time(), Codec: otlpwire.Codec(r.Codec())}
		if q.sealed = record.Codec != otlpwire.None; q.sealed {
			// A job for the copy would cost the loop more.
			record.Seal = lane.Seal{Body: bytes.Clone(r.Payload()), Period: otlpwire.ParsePeriod(r.Note())}
		}
		h.Add(record, origin, e.now)
	}
	clear(records) // or they would keep a retired shard in memory
	q.drained = records
	if len(records) > 0 {
		q.mirrors.unsynced = true
		q.pollAt = e.now.Add(min(e.set.FlushTimeout, longestPoll))
	}
	if !complete {
		return // a guest must come after every record that was acknowledged before it
	}
	for _, guest := range q.guests {
		h := e.laneOf(q, queuedir.Tenant(guest.Key))
		h.Host(guest, e.now)
		e.scheduler.touch(h)
	}
	q.guests = nil
}

func (e *loop) host(q *queue, guest *lane.Guest, cause error) {
	if errors.Is(cause, ringqueue.ErrMirror) {
		e.reporter.diskFailed(cause, e.now)
	}
	if e.phase == lane.Running {
		q.guests = append(q.guests, guest)
		return
	}
	guest.HandedBack = []otlpwire.Range{{Hi: guest.Items}}
	guest.Done()
}

// oldestInRing returns the lane whose record has been in the ring longest, or nil.
func (q *queue) oldestInRing() (holder *handle) {
	var oldest time.Time
	for _, h := range q.lanes {
		if at := h.OldestInRing(); !at.IsZero() && (holder == nil || at.Before(oldest)) {
			holder, oldest = h, at
		}
	}
	return holder
}

// gaugePressure marks the older half of a ring that is filling as in the way. Only then does it look at every lane.
// The mark moves once all before it has left, or now and then, because each move has the lanes in the ring step.
func (e *loop) gaugePressure(q *queue) {
	var holder *handle
	if q.ring.Fill() >= 0.5 || q.ring.Starved() {
		holder = q.oldestInRing()
	}
	if holder == nil {
		q.inTheWay = time.Time{}
	} else if oldest := holder.OldestInRing(); oldest.After(q.inTheWay) || e.now.Sub(q.gaugedAt) >= longestPoll {
		q.inTheWay, q.gaugedAt = oldest.Add(e.now.Sub(oldest)/2), e.now
		for _, h := range q.lanes {
			if h.RingBytes() > 0 {
				e.scheduler.touch(h)
			}
		}
	}
}

// laneIn returns the lane that keeps its log in a folder, which it creates if need be.
func (e *loop) laneIn(q *queue, folder string) *handle {
	if h := q.byFolder[folder]; h != nil {
		return h
	}
	return e.addLane(q, folder, &q.rules)
}

func (e *loop) addLane(q *queue, folder string, rules *lane.Rules) *handle {
	h := &handle{Lane: lane.New(rules, folder, e.now), senders: &q.senders, signal: q.signal, folder: folder, since: e.now, parked: e.set.DrainOnly}
	q.lanes = append(q.lanes, h)
	q.byFolder[folder] = h
	e.budget.Lanes++
	e.scheduler.touch(h)
	return h
}

// laneOf returns a tenant's lane, open to callers.
func (e *loop) laneOf(q *queue, tenant queuedir.Tenant) *handle {
	h := q.byTenant[tenant]
	if h == nil {
		h = e.laneIn(q, tenant.Folder())
		h.Name(tenant)
		h.gate = &gate{tenant: tenant, hint: crc32.ChecksumIEEE([]byte(tenant))}
		q.byTenant[tenant] = h
		e.setGate(h)
		q.intake.gates.Store(tenant, h.gate)
	}
	return h
}

func (e *loop) openGate(q *queue, tenant queuedir.Tenant) *gate {
	full := func() bool {
		return len(q.lanes)-q.retiring >= e.limits.lanes+q.onTrial && q.byFolder[tenant.Folder()] == nil
	}
	if full() && !q.intake.noLanes.Load() {
		e.expireLanes(q, time.Second)
		e.retireLanes(q)
	}
	if full() {
		q.intake.noLanes.Store(true) // spares the loop any more such callers until the next tick
		return nil
	}
	return e.laneOf(q, tenant).gate
}

// expireLanes forgets the lanes that have been empty for the given time.
func (e *loop) expireLanes(q *queue, idle time.Duration) {
	q.retiring = 0
	q.lanes = slices.DeleteFunc(q.lanes, func(h *handle) bool {
		unused := e.now.Sub(h.UsedAt()) >= idle || h.Retiring()
		permanent := h.gate != nil && h.gate == q.intake.only
		if !h.Finished() || !unused || permanent || h.touched {
			if h.Retiring() {
				q.retiring++
			}
			return false
		}
		if h.gate != nil {
			delete(q.byTenant, h.gate.tenant)
			q.intake.gates.Delete(h.gate.tenant)
		}
		delete(q.byFolder, h.folder)
		if heir := q.otherLane(h); heir != nil {
			heir.Inherit(h.Lane)
			heir.since = lane.Earlier(heir.since, h.since)
		} else {
			q.past.Add(h.Stats())
		}
		e.budget.Lanes--
		return true
	})
}

// otherLane returns another live lane of the same tenant, or nil.
func (q *queue) otherLane(h *handle) *handle {
	tenant, known := h.Tenant()
	if !known {
		return nil
	}
	return cmp.Or(q.byFolder[tenant.Folder()], q.byFolder[tenant.DeferredFolder()], q.byFolder[letterLane(tenant)])
}

// retireLanes makes way for new tenants: the data of the refused lanes that have been quiet longest becomes
// dead letters. A retryable error counts only if another lane has delivered since, so an outage retires none.
// Until one has, a few more lanes are let in, because one of those may be the first to deliver.
func (e *loop) retireLanes(q *queue) {
	q.onTrial = 0
	refused := slices.DeleteFunc(slices.Clone(q.lanes), func(h *handle) bool {
		t := h.Trouble()
		if h.Retiring() || e.now.Sub(h.UsedAt()) < time.Second {
			return true
		}
		if t.Last.Verdict == reply.Unavailable && !q.deliveredAt.After(t.Since) {
			q.onTrial = min(q.onTrial+1, maxRetiring)
			return true
		}
		return !t.Last.Verdict.Refusal() && t.Last.Verdict != reply.Unavailable
	})
	slices.SortFunc(refused, func(a, b *handle) int { return a.UsedAt().Compare(b.UsedAt()) })
	for _, h := range refused[:min(len(refused), max(maxRetiring-q.retiring, 0))] {
		h.Retire("given up to make way for new tenants: " + h.Trouble().Last.Reason)
		e.scheduler.touch(h)
		q.retiring++
	}
}
