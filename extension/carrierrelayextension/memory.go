package carrierrelayextension

import (
	"container/list"
	"context"
	"errors"
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"golang.org/x/sync/semaphore"

	"github.com/otelcarrier/carrier/internal/intake"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

const (
	// entryBytes bounds the first buffers of all requests. What they leave free may serve for inflating.
	entryBytes = 16 << 20
	// maxWaiting bounds the requests that have no memory yet. Each has up to streamWindow in its transport.
	maxWaiting = 2048
	// patience is how long a request may keep memory without progress while others wait for it.
	// It is the default block_timeout. A client gets that long for each firstStep that it is to send.
	patience = 3 * time.Second
	// shortPatience replaces it for a request that has arrived whole, while the queue is refusing requests.
	shortPatience = 100 * time.Millisecond

	minBuffer, maxPooledBuffer = 4 << 10, 16 << 20
)

// growthBytes bounds the further buffers. Most are for inflating, which needs a processor.
var growthBytes = int64(max(runtime.GOMAXPROCS(0), 2)) * 4 << 20

// Both are worth a retry.
var (
	errCrowded = errors.New("the relay has too many requests in progress")
	errEvicted = errors.New("the request made no progress while others waited for the relay's memory")
)

// memory bounds what the requests in progress hold, which memory_limiter does not see.
//
//  1. A request waits in line for its first buffer, holding nothing.
//  2. It gets further buffers only if they are free at once. Otherwise it waits for the overdraft,
//     which lets one request at a time finish. So requests never wait for each other in a circle.
//  3. While any request waits, those that have made no progress for a while are refused. So neither
//     a stalled client nor a tenant whose queue is full keeps the others out.
//  4. Once the queue has refused a request, that while is short until the line has cleared. Otherwise
//     each request of a full tenant would wait its whole time in turn, ahead of the other tenants.
type memory struct {
	entry, growth, overdraft *semaphore.Weighted
	waiting                  atomic.Int32
	// pools has the free buffers, by the logarithm of their size.
	pools [bits.UintSize]sync.Pool

	mu       sync.Mutex
	holders  list.List   // of *claim; one that waits is not listed
	evictor  *time.Timer // set while a call of evict is due
	refusing bool        // the queue has refused a request since evictor was set
}

func newMemory() *memory {
	return &memory{
		entry: semaphore.NewWeighted(entryBytes), growth: semaphore.NewWeighted(growthBytes), overdraft: semaphore.NewWeighted(1),
	}
}

// watch returns a put that notes the queue's refusals.
func (m *memory) watch(put intake.Put) intake.Put {
	return func(ctx context.Context, request otlpwire.Request) error {
		err := put(ctx, request)
		if err != nil && !consumererror.IsPermanent(err) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.refusing = m.evictor != nil
		}
		return err
	}
}

// claim is what one request holds. Only that request's goroutine uses it.
type claim struct {
	memory *memory
	// ctx is the request's, and also ends if it is evicted.
	ctx           context.Context
	cancel        context.CancelCauseFunc
	entry, growth int64
	overdrawn     bool
	buffers       []*[]byte

	// Guarded by memory.mu.
	listed    *list.Element
	movedAt   time.Time // when it last made progress
	interrupt func()    // set while the client is sending, and ends a read from it
}

func (m *memory) newClaim(ctx context.Context) *claim {
	c := &claim{memory: m, buffers: make([]*[]byte, 0, 2)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	return c
}

// buffer returns at least size bytes of any content, which are valid until release.
func (c *claim) buffer(size int) ([]byte, error) {
	class := bits.Len(uint(max(size, minBuffer) - 1))
	if size <= maxPooledBuffer {
		size = 1 << class
	}
	if err := c.take(int64(size)); err != nil {
		return nil, err
	}
	if size > maxPooledBuffer {
		return make([]byte, size), nil
	}
	buf, ok := c.memory.pools[class].Get().(*[]byte)
	if !ok {
		buf = new(make([]byte, size))
	}
	c.buffers = append(c.buffers, buf)
	return *buf, nil
}

// take accounts for size more bytes.
func (c *claim) take(size int64) (err error) {
	m := c.memory
	switch {
	case c.entry == 0:
		size = min(max(size, 1), entryBytes)
		if err = c.acquire(m.entry, size); err == nil {
			c.entry = size
		}
	case c.overdrawn:
	case m.growth.TryAcquire(size):
		c.growth += size
	case c.interrupt == nil && m.entry.TryAcquire(size):
		// A few slow clients can hold all of growth and the overdraft. This request no longer depends on its client.
		c.entry += size
	default:
		// Memory may have come free during the wait. Then the next in line need not wait for this request to end.
		if err = c.acquire(m.overdraft, 1); err == nil && m.growth.TryAcquire(size) {
			c.growth += size
			m.overdraft.Release(1)
		} else {
			c.overdrawn = err == nil
		}
	}
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if c.movedAt = time.Now(); c.listed == nil {
		c.listed = m.holders.PushBack(c)
	}
	return nil
}

func (c *claim) acquire(from *semaphore.Weighted, n int64) error {
	if from.TryAcquire(n) {
		return nil
	}
	m := c.memory
	defer m.waiting.Add(-1)
	if m.waiting.Add(1) > maxWaiting && c.entry == 0 {
		return errCrowded
	}
	m.mu.Lock()
	c.unlist()
	if m.evictor == nil {
		m.evictor = time.AfterFunc(0, m.evict)
	}
	m.mu.Unlock()
	if from.Acquire(c.ctx, n) != nil {
		return context.Cause(c.ctx)
	}
	return nil
}

// evict runs again and again for as long as requests wait.
func (m *memory) evict() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.waiting.Load() == 0 {
		m.evictor, m.refusing = nil, false
		return
	}
	for now, next := time.Now(), m.holders.Front(); next != nil; {
		c, allowed := next.Value.(*claim), patience
		if m.refusing && c.interrupt == nil {
			allowed = shortPatience
		}
		if next = next.Next(); now.Sub(c.movedAt) < allowed {
			continue
		}
		c.unlist()
		c.cancel(errEvicted)
		if c.interrupt != nil {
			c.interrupt()
		}
	}
	m.evictor.Reset(shortPatience / 4)
}

func (c *claim) unlist() {
	if c.listed != nil {
		c.memory.holders.Remove(c.listed)
		c.listed = nil
	}
}

func (c *claim) setInterrupt(interrupt func()) {
	c.memory.mu.Lock()
	defer c.memory.mu.Unlock()
	if c.interrupt = interrupt; interrupt == nil {
		c.movedAt = time.Now() // the client's time is over
	}
}

func (c *claim) progress() {
	c.memory.mu.Lock()
	defer c.memory.mu.Unlock()
	c.movedAt = time.Now()
}

func (c *claim) release() {
	m := c.memory
	m.mu.Lock()
	c.unlist()
	m.mu.Unlock()
	c.cancel(nil)
	for _, buf := range c.buffers {
		m.pools[bits.Len(uint(len(*buf)-1))].Put(buf)
	}
	m.entry.Release(c.entry)
	if c.growth > 0 {
		m.growth.Release(c.growth)
	}
	if c.overdrawn {
		m.overdraft.Release(1)
	}
}
