package engine

import (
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
	wanted := e.scheduler.leastRoomWanted()
	if !policies[e.set.Policy].overwrites || wanted == 0 || wanted > e.budget.Capacity() {
		return
	}
	v := &e.eviction
	if v.retryAt.After(e.now) || v.victim != nil && !v.victim.Stalled(e.now) {
		return
	}
	v.victim = budget.Victim(func(yield func(*handle, int64) bool) {
		for h := range e.lanes {
			if !h.Stalled(e.now) && !yield(h, h.use.Disk) {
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
