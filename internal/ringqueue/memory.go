package ringqueue

import (
	"fmt"
	"runtime"

	"github.com/edsrzf/mmap-go"
)

// newShard returns an empty shard whose bytes are on Go's heap.
func newShard(capacity uint64) *shard { return shardOf(make([]byte, capacity)) }

// allocate is newShard, but can put the bytes in anonymous memory outside the heap. That goes with
// the shard, so whoever reads a record's bytes must keep the ring in reach until it has finished.
func allocate(capacity uint64, offHeap bool) (*shard, error) {
	if !offHeap {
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
