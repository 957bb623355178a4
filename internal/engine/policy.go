package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/budget"
	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/logstore"
)

// policy is all that the policies differ in. A queue can be full in two places:
//
//	             the disk has no room for a spill    a caller needs the ring space of a batch that cannot spill
//	blocking     the batch stays in the ring         the caller waits
//	reject       the batch stays in the ring         the caller gets an error
//	overwrite    the largest log loses a segment     the batch is dropped
//
// A tenant at max_tenant_size meets its policy alone: its callers wait or get an error at its gate,
// or its own largest log loses a segment.
//
// Under every policy, a caller waits for a ring that is only busy compressing or spilling.
// Overwrite takes the oldest segment or batch. Items of it that are being sent are lost only if that attempt fails.
type policy struct {
	// grace is how long a batch in the ring's way waits for the backend before it is spilled:
	// enough for a healthy backend to work off a burst, unless callers must not wait.
	grace time.Duration
	// roomPatience is how long a spill waits for an eviction before its batch counts as unable to spill.
	roomPatience time.Duration

	callersWait, overwrites bool
}

var policies = [...]policy{
	Blocking:  {grace: 500 * time.Millisecond, callersWait: true},
	Reject:    {grace: 100 * time.Millisecond},
	Overwrite: {grace: 100 * time.Millisecond, roomPatience: 250 * time.Millisecond, overwrites: true},
}

func (s *Settings) sharing() budget.Sharing {
	switch {
	case policies[s.Policy].overwrites:
		return budget.ByEviction
	case s.multiTenant() && s.durable():
		return budget.AtGate
	}
	return budget.AtSpill
}

func (e *loop) tenantRoom(h *handle) int64 {
	tenant, _ := h.Tenant()
	return e.budget.TenantRoom(tenant)
}

// room returns how much a lane may spill. What has passed a gate may go beyond max_tenant_size, or it would jam the ring.
func (e *loop) room(h *handle) int64 {
	if e.budget.Sharing == budget.AtGate && !h.Deferred() {
		return e.budget.Room(h.use.Disk)
	}
	return min(e.budget.Room(h.use.Disk), e.tenantRoom(h))
}

// overShare reports whether a lane's gate must be shut.
func (e *loop) overShare(h *handle) bool {
	return e.budget.Sharing == budget.AtGate && h.Lagging() && h.RingBytes() > min(e.budget.Admission(h.use.Disk), e.tenantRoom(h))
}

// applyRingPolicy acts when a caller waits for ring space, and only the backend can free the batch in its way.
func (e *loop) applyRingPolicy(q *queue) {
	jammed := false
	// With nothing in the way, the caller came after the pass began, and has woken the loop again.
	for !jammed && !q.inTheWay.IsZero() && q.ring.Starved() {
		h := q.oldestInRing()
		if h == nil || !h.BlocksRing() {
			break
		}
		if policies[e.set.Policy].overwrites {
			h.Overwrite()
			e.step(h)
		} else {
			jammed = true
		}
	}
	q.intake.jam.set(jammed)
}

// eviction is the state of overwrite on the disk. Segments go one at a time, so that no more is dropped than is needed.
type eviction struct {
	victim  *handle
	retryAt time.Time
}

// applyDiskPolicy has a segment evicted if a lane waits for space that an eviction can make.
func (e *loop) applyDiskPolicy() {
	v := &e.eviction
	if !policies[e.set.Policy].overwrites || v.retryAt.After(e.now) || v.victim != nil && !v.victim.Stalled(e.now) {
		return
	}
	most := min(e.budget.Capacity(), cmp.Or(e.budget.TenantLimit, math.MaxInt64))
	i := slices.IndexFunc(e.scheduler.room, func(h *handle) bool { return h.room > 0 && h.room <= most })
	if i < 0 {
		return
	}
	waiting := e.scheduler.room[i]
	own, _ := waiting.Tenant()
	overLimit := waiting.room > e.tenantRoom(waiting)
	v.victim = budget.Victim(func(yield func(*handle, int64) bool) {
		for h := range e.lanes {
			tenant, _ := h.Tenant()
			if !h.Stalled(e.now) && (!overLimit || tenant == own) && !yield(h, h.use.Disk) {
				return
			}
		}
	})
	if v.victim != nil {
		v.victim.Evict()
		e.scheduler.touch(v.victim)
	}
}

func (v *eviction) done(h *handle, result lane.LogResult, now time.Time) {
	if v.victim == h {
		v.victim = nil
	}
	if result.Evicted == 0 && result.Usage.Disk > logstore.Overhead {
		v.retryAt = now.Add(lane.DiskRetry)
	}
}
