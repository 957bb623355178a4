package ringqueue

import (
	"fmt"
	"runtime"

	"github.com/edsrzf/mmap-go"
)

// HeapShare is how many more bytes of shards may go on Go's heap; the other shards are mapped.
// Rings that are opened one after another may share it. Nil has no limit.
//
// The heap grows to twice what is live. So a shard there takes twice its size in memory, but
// makes garbage collections rarer. docs/benchmarks.md has the cost of either extreme.
type HeapShare struct{ Left uint64 }

// allocate returns an empty shard. Mapped memory is unmapped when its shard is collected, so
// whoever reads a record's bytes must keep the record or the ring reachable while it reads.
func (h *HeapShare) allocate(capacity uint64) (*shard, error) {
	if h != nil {
		if capacity > h.Left {
			return mappedShard(capacity)
		}
		h.Left -= capacity
	}
	return newShard(make([]byte, capacity)), nil
}

func mappedShard(capacity uint64) (*shard, error) {
	data, err := mmap.MapRegion(nil, int(capacity), mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return nil, fmt.Errorf("allocate a shard of %d bytes: %w", capacity, err)
	}
	s := newShard(data)
	runtime.AddCleanup(s, func(data mmap.MMap) { _ = data.Unmap() }, data) // a cleanup has no caller to report to
	return s, nil
}
