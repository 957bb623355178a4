package ringqueue

import (
	"math"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// A commit word is a record's size, whose low bits are free because it is a whole number of cells, plus its state.
const (
	claimed   = 1 // its producer is filling or mirroring it
	published = 2 // it is complete, and mirrored
	abandoned = 3 // its producer gave up
	released  = 4 // the owner is done with it
	stateMask = cellSize - 1
)

// closedBit is set in the tail of a closed shard, so that no claim can follow the close.
const closedBit = 1 << 63

// neverWake is a wake-up position that no producer reaches.
const neverWake = math.MaxUint64

// rewindFrom is how far into its lap an empty shard must be to start the next.
const rewindFrom = 4 << 10

type shard struct {
	data []byte
	// Producers store their words atomically. The owner stores only to the words of drained
	// records, under mu, and so uses plain stores: atomic ones would be most of its cost.
	commit []uint32
	mirror atomic.Pointer[mirror] // nil in memory, and while none can be created

	_    cpu.CacheLinePad
	tail atomic.Uint64 // moved by producers
	_    cpu.CacheLinePad

	// Written by the owner and read by producers.
	head   atomic.Uint64
	wakeAt atomic.Uint64 // the first producer to publish up to here wakes the owner
	_      cpu.CacheLinePad

	// mu keeps the owner from releasing while the checkpointer surveys the shard. Neither
	// holds it across I/O, and producers never take it.
	mu       sync.Mutex
	releases uint64 // changes with each release

	// The owner's alone.
	cursor  Record
	stopped bool     // the last drain ended at a claim of unknown size
	pending []Record // records that were still claimed when the cursor passed them
}

func newShard(data []byte) *shard {
	s := &shard{data: data, commit: make([]uint32, len(data)/cellSize)}
	s.reset(0, 0)
	return s
}

// reset places a shard that is not in use yet.
func (s *shard) reset(head, tail uint64) {
	s.head.Store(head)
	s.tail.Store(tail)
	s.cursor = s.at(head)
}

func (s *shard) capacity() uint64          { return uint64(len(s.data)) }
func (s *shard) end() uint64               { return s.tail.Load() &^ closedBit }
func (s *shard) at(position uint64) Record { return Record{s, position, position % s.capacity()} }

// used may overstate, never understate: the head is read first and only grows.
func (s *shard) used() uint64 {
	head := s.head.Load()
	return s.end() - head
}

func (r Record) word() *uint32 { return &r.shard.commit[r.offset/cellSize] }

func (r Record) state() (size uint64, state uint32) {
	word := atomic.LoadUint32(r.word())
	return uint64(word &^ stateMask), word & stateMask
}

func (r Record) setState(size uint64, state uint32) { atomic.StoreUint32(r.word(), uint32(size)|state) }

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
			return s.at(tail), nil
		}
	}
}

// publish hands a claim to the owner, and reports whether the caller must wake it.
//
// The producer stores its word and then loads wakeAt; the owner, in arm, stores wakeAt
// and then loads words. So at least one of them sees the other.
func (s *shard) publish(record Record, size uint64, state uint32) (wake bool) {
	record.setState(size, state)
	at := s.wakeAt.Load()
	return record.position+size >= at && s.wakeAt.CompareAndSwap(at, neverWake)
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
	for _, record := range earlier {
		_, state := record.state()
		s.take(record, state, visit)
	}
	for s.cursor.position < tail {
		record := s.cursor
		size, state := record.state()
		if size == 0 {
			break
		}
		s.cursor = record.skip(size)
		s.take(record, state, visit)
	}
	s.stopped = s.cursor.position < tail
	return !s.stopped
}

func (s *shard) take(record Record, state uint32, visit func(Record)) {
	switch state {
	case claimed:
		s.pending = append(s.pending, record)
	case published:
		visit(record)
	case abandoned:
		s.release([]Record{record})
	}
}

// release frees the leading records that belong to this shard, moves the head past all free
// space, and returns the remaining records. Only the owner calls it.
func (s *shard) release(records []Record) (others []Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releases++
	for ; len(records) > 0 && records[0].shard == s; records = records[1:] {
		word := records[0].word()
		*word = *word&^stateMask | released
	}
	head := s.at(s.head.Load())
	for size, state := head.state(); state == released; size, state = head.state() {
		*head.word() = 0
		head = head.skip(size)
	}
	// An empty shard skips to its next lap. Light traffic then rewrites a few pages that are dirty already, where it
	// would have the whole mirror written out. Until the head follows, producers find the shard fuller than it is.
	if lap := head.skip(s.capacity() - head.offset); head.offset >= rewindFrom && s.tail.CompareAndSwap(head.position, lap.position) {
		head, s.cursor = lap, lap
	}
	// Producers own the space from here on, and find its words zero.
	s.head.Store(head.position)
	return records
}

// arm asks for a wake-up once about the given number of bytes wait beyond the cursor. If bytes
// is 0, or the last drain met an unfinished claim, any record wakes the owner. arm reports false
// if the condition holds already. Only the owner calls it.
func (s *shard) arm(bytes uint64) bool {
	if bytes > 0 && len(s.pending) == 0 && !s.stopped {
		s.wakeAt.Store(s.cursor.position + bytes)
		if s.end() < s.cursor.position+bytes {
			return true
		}
	}
	s.wakeAt.Store(0)
	for _, record := range s.pending {
		if _, state := record.state(); state != claimed {
			return false
		}
	}
	size, _ := s.cursor.state()
	return size == 0 || s.cursor.position == s.end()
}
