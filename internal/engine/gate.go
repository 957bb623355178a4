package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/otelcarrier/carrier/internal/queuedir"
)

// gate is what callers know of a lane. The loop sets it after each of the lane's steps.
type gate struct {
	tenant queuedir.Tenant
	hint   uint32 // for the choice of a shard
	// cannotSpill is set while the lane's data stays in the ring until its backend takes it.
	cannotSpill atomic.Bool
	// open is lowered while the lane has used up its share of a nearly full disk. Refusing its
	// callers here keeps what cannot be spilled out of the ring, where it would block every tenant.
	open condition
}

// condition is a state that the loop sets and callers wait for. It starts lowered.
type condition struct {
	up     atomic.Bool
	mu     sync.Mutex
	ctx    context.Context // done while the condition is up; nil until someone waits
	cancel context.CancelFunc
}

func (c *condition) set(up bool) {
	if c.up.Load() == up {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.up.Store(up)
	if c.ctx != nil {
		c.cancel()
		c.ctx = nil
	}
}

// raised returns a context that ends when the condition is up.
func (c *condition) raised() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx == nil {
		c.ctx, c.cancel = context.WithCancel(context.Background())
		if c.up.Load() {
			c.cancel()
		}
	}
	return c.ctx
}
