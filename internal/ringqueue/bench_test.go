package ringqueue

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/vfs"
)

// A contender copies each entry into a buffer of benchBytes without allocating, blocks producers
// while that is full, and lets one consumer read the entries in place, many at a time.
type contender interface {
	put(e *Entry)
	consume(records int) (items int)
}

const benchBytes = 4 << 20

// BenchmarkQueue gives the wall time per record, from its producer to the consumer.
func BenchmarkQueue(b *testing.B) {
	for _, length := range []int{64, 2048} {
		for _, producers := range []int{1, 2, 8, 64} {
			e := entry(7, length)
			run := func(name string, build func(*testing.B) contender) {
				b.Run(fmt.Sprintf("bytes=%d/producers=%d/%s", length, producers, name), func(b *testing.B) {
					measure(b, build(b), producers, e)
				})
			}
			run("ring", func(b *testing.B) contender { return newBenchRing(b, nil) })
			run("channel", func(*testing.B) contender { return newChannelQueue(e) })
			run("mutex", func(*testing.B) contender { return newMutexRing() })
			run("mirrored", func(b *testing.B) contender { return newBenchRing(b, vfs.OS{}) })
		}
	}
}

func measure(b *testing.B, q contender, producers int, e *Entry) {
	b.ReportAllocs()
	b.ResetTimer()
	var all sync.WaitGroup
	for producer := range producers {
		all.Go(func() {
			for range (b.N + producer) / producers {
				q.put(e)
			}
		})
	}
	items := q.consume(b.N)
	all.Wait()
	b.StopTimer()
	require.Equal(b, b.N*e.Items, items)
}

type benchRing struct {
	*Ring
	wake chan struct{}
}

func newBenchRing(b *testing.B, fsys vfs.FS) benchRing {
	shards, wake := runtime.GOMAXPROCS(0), make(chan struct{}, 1)
	r, _, err := Open(Settings{Shards: shards, ShardSize: benchBytes / shards, FS: fsys, Dir: b.TempDir(), Wake: wake})
	require.NoError(b, err)
	_, err = r.Repair(math.MaxInt64)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, r.CloseMirrors()) })
	return benchRing{r, wake}
}

func (q benchRing) put(e *Entry) {
	if err := q.Put(context.Background(), q.Affinity(), e); err != nil {
		panic(err)
	}
}

func (q benchRing) consume(records int) (items int) {
	var held []Record
	for records > 0 {
		if q.Arm(q.gather(records)) {
			<-q.wake
		}
		q.Drain(func(r Record) { held, items = append(held, r), items+r.Items() })
		q.Release(held...)
		held, records = held[:0], records-len(held)
	}
	return items
}

// gatherBytes is how much the consumers that can do so let gather before they wake.
const gatherBytes = 128 << 10

// gather asks for no more than the remaining records are sure to bring to some shard.
func (q benchRing) gather(records int) int { return min(gatherBytes, records*cellSize/len(q.shards)) }

// channelQueue sends pooled buffers. It shares the key instead of copying it.
type channelQueue struct {
	entries chan *Entry
	buffers sync.Pool
}

func newChannelQueue(e *Entry) *channelQueue {
	return &channelQueue{entries: make(chan *Entry, benchBytes/e.size()), buffers: sync.Pool{New: func() any { return new(Entry) }}}
}

func (q *channelQueue) put(e *Entry) {
	c := q.buffers.Get().(*Entry)
	*c = Entry{Key: e.Key, Payload: append(c.Payload[:0], e.Payload...), Items: e.Items, Time: e.Time}
	q.entries <- c
}

func (q *channelQueue) consume(records int) (items int) {
	for range records {
		e := <-q.entries
		items += e.Items
		q.buffers.Put(e)
	}
	return items
}

// mutexRing lays records out as the ring does. Its consumer reads them outside the lock.
type mutexRing struct {
	mu                 sync.Mutex
	notEmpty, notFull  sync.Cond
	shard              *shard
	head, tail, wakeAt uint64
}

func newMutexRing() *mutexRing {
	q := &mutexRing{shard: newShard(make([]byte, benchBytes))}
	q.notEmpty.L, q.notFull.L = &q.mu, &q.mu
	return q
}

func (q *mutexRing) put(e *Entry) {
	q.mu.Lock()
	for q.tail+e.size()-q.head > benchBytes {
		q.notFull.Wait()
	}
	Record{q.shard, q.tail, q.tail % benchBytes}.fill(e)
	q.tail += e.size()
	wake := q.tail >= q.wakeAt
	q.mu.Unlock()
	if wake {
		q.notEmpty.Signal()
	}
}

func (q *mutexRing) consume(records int) (items int) {
	for r := q.shard.at(0); records > 0; {
		q.mu.Lock()
		q.head, q.wakeAt = r.position, r.position+uint64(min(gatherBytes, records*cellSize))
		q.notFull.Broadcast()
		for q.tail < q.wakeAt {
			q.notEmpty.Wait()
		}
		tail := q.tail
		q.mu.Unlock()
		for ; r.position < tail; r = r.skip(r.size()) {
			items, records = items+r.Items(), records-1
		}
	}
	return items
}
