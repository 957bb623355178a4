package ringqueue

import (
	"fmt"
	"runtime"

	"github.com/edsrzf/mmap-go"
)

// newShard returns an empty shard whose bytes are on Go's heap.
func newShard(capacity uint64) *shard { return shardOf(make([]byte, capacity)) }

// HeapShare is how many more bytes of shards may go on Go's heap, and so into the garbage
// collector's reckoning. Rings that are opened one after another may share it. Nil has no limit.
type HeapShare struct{ Left uint64 }

// allocate is newShard, but puts the bytes that the share has no room for in anonymous memory. That goes
// with the shard, so whoever reads a record's bytes must keep the ring in reach until it has finished.
func (h *HeapShare) allocate(capacity uint64) (*shard, error) {
	if h == nil {
		return newShard(capacity), nil
	}
	if capacity <= h.Left {
		h.Left -= capacity
		return newShard(capacity), nil
	}
	data, err := mmap.MapRegion(nil, int(capacity), mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return nil, fmt.Errorf("allocate a shard of %d bytes: %w", capacity, err)
	}
	s := shardOf(data)
	runtime.AddCleanup(s, func(data mmap.MMap) { _ = data.Unmap() }, data) // nobody is left to tell
	return s, nil
}
