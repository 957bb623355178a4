package ringqueue

import (
	"math"
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// A commit word is a record's size, whose low bits are free because it is a whole number of cells, plus its state.
const (
	claimed   = 1 // its producer is filling it
	published = 2 // it is complete, and mirrored
	abandoned = 3 // its producer gave up
	released  = 4 // the owner is done with it
	stateMask = cellSize - 1
)

// closedBit is set in the tail of a closed shard, so that no claim can follow the close.
const closedBit = 1 << 63

// asleepNoMore is a wake-up position that no producer reaches.
const asleepNoMore = math.MaxUint64

type shard struct {
	data   []byte
	commit []atomic.Uint32
	mirror atomic.Pointer[mirror] // nil in memory, and while none can be created

	_    cpu.CacheLinePad
	tail atomic.Uint64 // moved by producers
	_    cpu.CacheLinePad

	// Written by the owner; producers and the keeper read them.
	head        atomic.Uint64
	wakeAt      atomic.Uint64 // the first producer to publish up to here wakes the owner
	releasedEnd atomic.Uint64 // no record beyond it is released
	releases    atomic.Uint64 // changes after each release, so that the keeper can skip a needless note
	_           cpu.CacheLinePad

	// The owner's alone.
	cursor  uint64
	pending []uint64 // positions before the cursor that were still claimed when it passed
}

func newShard(capacity uint64) *shard {
	return &shard{data: make([]byte, capacity), commit: make([]atomic.Uint32, capacity/cellSize)}
}

func (s *shard) capacity() uint64              { return uint64(len(s.data)) }
func (s *shard) offset(position uint64) uint64 { return position % s.capacity() }
func (s *shard) end() uint64                   { return s.tail.Load() &^ closedBit }

// used may overstate, never understate: the head is read first and only grows.
func (s *shard) used() uint64 {
	head := s.head.Load()
	return s.end() - head
}

// span returns n bytes at a position: those before the shard's end, and those that wrap.
func (s *shard) span(position, n uint64) (front, back []byte) {
	start := s.offset(position)
	stop := min(start+n, s.capacity())
	return s.data[start:stop:stop], s.data[:n-(stop-start)]
}

func (s *shard) word(position uint64) *atomic.Uint32 { return &s.commit[s.offset(position)/cellSize] }

func (s *shard) state(position uint64) (size uint64, state uint32) {
	word := s.word(position).Load()
	return uint64(word &^ stateMask), word & stateMask
}

func (s *shard) setState(position, size uint64, state uint32) {
	s.word(position).Store(uint32(size) | state)
}

// claim gives a producer size bytes, which are its own until it calls publish.
func (s *shard) claim(size uint64) (Record, error) {
	for {
		// The head comes first: read after the tail, it could have passed it.
		head := s.head.Load()
		tail := s.tail.Load()
		switch {
		case tail&closedBit != 0:
			return Record{}, ErrClosed
		case tail+size-head > s.capacity():
			if s.head.Load() == head {
				return Record{}, ErrFull
			}
		case s.tail.CompareAndSwap(tail, tail+size):
			// Stating the size at once lets the owner step over this record while it is
			// copied and mirrored. Only a pause right here delays those behind it.
			s.setState(tail, size, claimed)
			return Record{s, tail}, nil
		}
	}
}

// publish hands a claim to the owner, and reports whether the caller must wake it.
//
// The producer stores its word and then loads wakeAt; the owner, in arm, stores wakeAt
// and then loads words. So at least one of them sees the other.
func (s *shard) publish(position, size uint64, state uint32) (wake bool) {
	s.setState(position, size, state)
	at := s.wakeAt.Load()
	return position+size >= at && s.wakeAt.CompareAndSwap(at, asleepNoMore)
}

// drain visits each record published since the last call. It reports false if it was
// stopped by a claim of unknown size. Only the owner calls it.
//
// If one Put returned before another began, its record is visited first: the later claim
// can be below the tail read here only if the earlier record was published by then.
func (s *shard) drain(visit func(Record)) (complete bool) {
	tail := s.end()
	earlier := s.pending
	s.pending = s.pending[:0]
	for _, position := range earlier {
		s.take(position, visit)
	}
	for s.cursor < tail {
		size, _ := s.state(s.cursor)
		if size == 0 {
			return false
		}
		s.cursor += size
		s.take(s.cursor-size, visit)
	}
	return true
}

func (s *shard) take(position uint64, visit func(Record)) {
	switch _, state := s.state(position); state {
	case claimed:
		s.pending = append(s.pending, position)
	case published:
		visit(Record{s, position})
	case abandoned:
		s.release(position)
	}
}

// release frees a drained record, and moves the head over all that is free. Only the owner calls it.
func (s *shard) release(position uint64) {
	size, _ := s.state(position)
	s.setState(position, size, released)
	if position+size > s.releasedEnd.Load() {
		s.releasedEnd.Store(position + size)
	}
	if head := s.head.Load(); position == head {
		for state := uint32(released); state == released; size, state = s.state(head) {
			s.word(head).Store(0)
			head += size
		}
		// Producers own the space from here on, and find its words zero.
		s.head.Store(head)
	}
	s.releases.Add(1)
}

// arm asks to be woken once about the given number of bytes wait beyond the cursor, or by
// any record if it is 0. It reports false if that is so already. Only the owner calls it.
func (s *shard) arm(bytes uint64) bool {
	if bytes > 0 && len(s.pending) == 0 {
		s.wakeAt.Store(s.cursor + bytes)
		if s.end() < s.cursor+bytes {
			return true
		}
	}
	s.wakeAt.Store(0)
	for _, position := range s.pending {
		if _, state := s.state(position); state != claimed {
			return false
		}
	}
	size, _ := s.state(s.cursor)
	return size == 0 || s.cursor == s.end()
}
