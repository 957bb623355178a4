package ringqueue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// MaxShardSize is the capacity of the largest shard.
const MaxShardSize = 1 << 30

// Why a record was not put.
var (
	ErrFull     = errors.New("the ring is full")
	ErrClosed   = errors.New("the ring is closed")
	ErrTooLarge = errors.New("the record is larger than a shard")
	ErrMirror   = errors.New("the mirror cannot be written")
)

// Settings describes a ring.
type Settings struct {
	// Shards may be 0, to release what mirrors hold without putting more.
	Shards int
	// ShardSize is rounded down to whole cells.
	ShardSize int
	Heap      *HeapShare
	// FS is nil for a ring without mirrors. Otherwise they are kept in Dir.
	FS  vfs.FS
	Dir string
	// SyncPuts makes each put wait until its record is on the device.
	SyncPuts bool
	// Wake gets a value when the owner has work. It needs a buffer of one, and rings may share it.
	Wake chan<- struct{}
}

// Ring is a set of shards.
type Ring struct {
	set    Settings
	shards []*shard // the shards that take puts

	// The owner and the checkpointer each list every shard: first the recovered ones of another
	// geometry, until they are empty, and then the shards that take puts.
	owned    []*shard
	mirrored []*shard

	retiredReleases uint64       // the owner's: releases of shards that have left its list
	lastNumber      uint64       // the checkpointer's: the highest number of any mirror
	litter          []mirrorName // the checkpointer's: closed mirrors that are still to be removed

	affinity sync.Pool
	writers  writerLimit

	// Producers that found no room stand in line, so that small records cannot starve a large one.
	// New puts are held back only while the first in line is looking for room. If they also queued
	// behind goroutines that merely wait for a processor, the line would never clear.
	front    chan struct{} // held by the first in line
	reserved atomic.Bool   // the next free space is for the first in line
	wanted   atomic.Uint64 // the size that the first in line needs, while it sleeps
	room     chan struct{} // tells the first in line to try again
	closed   chan struct{}
	closing  sync.Once
}

// Open makes a ring of the records left in the mirrors, and reports those that were damaged.
// It changes no file: a shard without a mirror takes puts only once Repair has created one.
func Open(set Settings) (*Ring, []format.Damage, error) {
	set.ShardSize -= set.ShardSize % cellSize
	if set.Shards < 0 {
		return nil, nil, fmt.Errorf("a ring cannot have %d shards", set.Shards)
	}
	if set.Shards > 0 && (set.ShardSize <= 0 || set.ShardSize > MaxShardSize) {
		return nil, nil, fmt.Errorf("a shard of %d bytes is outside %d to %d", set.ShardSize, cellSize, MaxShardSize)
	}
	r := &Ring{
		set:    set,
		front:  make(chan struct{}, 1),
		room:   make(chan struct{}, 1),
		closed: make(chan struct{}),
	}
	damage, err := r.adoptMirrors()
	if err != nil {
		return nil, nil, errors.Join(err, r.CloseMirrors())
	}
	for len(r.shards) < set.Shards {
		s, err := set.Heap.allocate(uint64(set.ShardSize))
		if err != nil {
			return nil, nil, errors.Join(err, r.CloseMirrors())
		}
		r.shards, r.mirrored = append(r.shards, s), append(r.mirrored, s)
	}
	r.owned = append(r.owned, r.mirrored...)

	hints := make([]uint32, max(set.Shards, 1))
	for i := range hints {
		hints[i] = uint32(i)
	}
	var next atomic.Uint32
	r.affinity.New = func() any { return &hints[next.Add(1)%uint32(len(hints))] }
	return r, damage, nil
}

// Affinity returns a shard hint that tends to stay with the caller's processor,
// because a sync.Pool hands each processor what it last put back.
func (r *Ring) Affinity() uint32 {
	hint := r.affinity.Get().(*uint32)
	r.affinity.Put(hint)
	return *hint
}

func (r *Ring) fits(e *Entry) bool {
	return len(e.Key) <= MaxKey && e.size() <= uint64(r.set.ShardSize)
}

// TryPut copies an entry into the shard that hint selects, which may be Affinity or the hash
// of a key, or else into the next that has room. It takes no lock and allocates nothing.
func (r *Ring) TryPut(hint uint32, e *Entry) error {
	switch {
	case !r.fits(e):
		return ErrTooLarge
	case r.writers.stalled():
		return r.unlessClosed(errStalled)
	case r.reserved.Load():
		return r.unlessClosed(ErrFull)
	}
	record, err := r.claim(hint, e.size())
	if err != nil {
		return err
	}
	return r.complete(record, e)
}

// Put is TryPut, but waits for room until ctx ends, and then returns its cause.
func (r *Ring) Put(ctx context.Context, hint uint32, e *Entry) error {
	if err := r.TryPut(hint, e); err == nil || !errors.Is(err, ErrFull) {
		return err
	}
	record, err := r.awaitClaim(ctx, hint, e.size())
	if err != nil {
		return err
	}
	return r.complete(record, e)
}

func (r *Ring) usable(s *shard) bool { return r.set.FS == nil || s.mirror.Load() != nil }

func (r *Ring) claim(hint uint32, size uint64) (Record, error) {
	refusal := errNoMirror
	for range r.shards {
		if hint >= uint32(len(r.shards)) {
			hint %= uint32(len(r.shards))
		}
		s := r.shards[hint]
		hint++
		if !r.usable(s) {
			continue
		}
		record, err := s.claim(size)
		if err != ErrFull { //nolint:errorlint // never wrapped, and this is the hot path
			return record, err
		}
		refusal = ErrFull
	}
	return Record{}, r.unlessClosed(refusal)
}

func (r *Ring) unlessClosed(refusal error) error {
	select {
	case <-r.closed:
		return ErrClosed
	default:
		return refusal
	}
}

// awaitClaim reserves before it looks for room, and the owner makes room before it looks
// for a reservation. So at least one of them sees the other.
func (r *Ring) awaitClaim(ctx context.Context, hint uint32, size uint64) (Record, error) {
	select {
	case r.front <- struct{}{}:
	case <-r.closed:
		return Record{}, ErrClosed
	case <-ctx.Done():
		return Record{}, context.Cause(ctx)
	}
	r.reserved.Store(true)
	defer func() {
		r.wanted.Store(0)
		r.reserved.Store(false)
		<-r.front
	}()
	for {
		if record, err := r.claim(hint, size); !errors.Is(err, ErrFull) {
			return record, err
		}
		r.wanted.Store(size)
		notify(r.set.Wake)
		select {
		case <-r.room:
			r.wanted.Store(0)
		case <-r.closed:
			return Record{}, ErrClosed
		case <-ctx.Done():
			return Record{}, context.Cause(ctx)
		}
	}
}

// complete fills, mirrors and publishes a claim.
func (r *Ring) complete(record Record, e *Entry) (err error) {
	state := uint32(published)
	if r.set.FS == nil {
		record.fill(e)
	} else {
		// Stating the size first lets the owner step over this record while it is copied and written.
		record.setState(e.size(), claimed)
		record.fill(e)
		if err = r.mirrorRecord(record); err != nil {
			state = abandoned
		}
	}
	if record.shard.publish(record, e.size(), state) {
		notify(r.set.Wake)
	}
	return err
}

func (r *Ring) mirrorRecord(record Record) error {
	m := record.shard.mirror.Load()
	if m == nil {
		return errNoMirror
	}
	if !r.writers.enter() {
		return errStalled
	}
	defer r.writers.leave()
	if err := m.write(record, r.set.SyncPuts); err != nil {
		return fmt.Errorf("%w: %w", ErrMirror, err)
	}
	return nil
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
