package ringqueue

import "slices"

// Drain visits every record published since the last call. Within a shard, a record whose
// Put returned before another's began comes first. Drain reports false if it was stopped by
// a claim of unknown size. That claim's producer wakes an armed owner when it publishes.
func (r *Ring) Drain(visit func(Record)) (complete bool) {
	complete = true
	for _, s := range r.owned {
		complete = s.drain(visit) && complete
	}
	r.afterRelease() // abandoned claims may have been freed
	return complete
}

// Release frees drained records, in any order, each once.
func (r *Ring) Release(records ...Record) {
	for len(records) > 0 {
		records = records[0].shard.release(records)
	}
	r.afterRelease()
}

func (r *Ring) afterRelease() {
	if r.reserved.Load() && r.hasRoom(r.wanted.Load()) {
		notify(r.room)
	}
}

func (r *Ring) hasRoom(size uint64) bool {
	return slices.ContainsFunc(r.shards, func(s *shard) bool { return r.usable(s) && s.used()+size <= s.capacity() })
}

// Arm asks for a value on Settings.Wake once a shard has about the given number of bytes to
// drain, or any record if bytes is 0. A producer that starts to wait for room always sends a value.
// Arm reports false if the condition holds already: the owner must then drain before it sleeps.
func (r *Ring) Arm(bytes int) bool {
	for len(r.owned) > len(r.shards) && r.owned[0].used() == 0 {
		r.retiredReleases += r.owned[0].releases
		r.owned = slices.Delete(r.owned, 0, 1) // lets its memory go
	}
	armed := true
	for _, s := range r.owned {
		armed = s.arm(uint64(bytes)) && armed
	}
	return armed
}

// Starved reports whether a producer waits for room that no shard has.
func (r *Ring) Starved() bool {
	wanted := r.wanted.Load()
	// The second look rules out that the room went to this very producer in between.
	return wanted > 0 && !r.hasRoom(wanted) && r.wanted.Load() == wanted
}

// Fill returns the share of the ring that is claimed and not yet free again, from 0 to 1.
func (r *Ring) Fill() float64 {
	var used uint64
	for _, s := range r.shards {
		used += s.used()
	}
	return float64(used) / float64(max(len(r.shards)*r.set.ShardSize, 1))
}

// Changes returns a number that grows whenever something is released, and a Checkpoint is due.
func (r *Ring) Changes() uint64 {
	n := r.retiredReleases
	for _, s := range r.owned {
		n += s.releases
	}
	return n
}

// Close refuses further puts and fails those that wait. Puts that hold a claim still finish.
func (r *Ring) Close() {
	for _, s := range r.shards {
		s.tail.Or(closedBit)
	}
	r.closing.Do(func() { close(r.closed) })
}

// Drained reports whether Drain has seen the end of every claim.
func (r *Ring) Drained() bool {
	return !slices.ContainsFunc(r.owned, func(s *shard) bool { return len(s.pending) > 0 || s.cursor.position < s.end() })
}
