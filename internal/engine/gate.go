package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/consumer/consumererror"

	"github.com/otelcarrier/carrier/internal/queuedir"
)

// gate is what callers know of a lane. The loop sets it.
type gate struct {
	tenant queuedir.Tenant
	hint   uint32
	// stuck is set while the lane lags and cannot spill.
	stuck atomic.Bool
	// open is lowered while the lane has used up its share of a nearly full disk. Refusing its
	// callers here keeps what cannot be spilled out of the ring, where it would block every tenant.
	open condition
}

// gateFor returns the gate of a caller's lane.
func (q *queue) gateFor(ctx context.Context) (*gate, error) {
	var key []byte
	if e := q.engine; e.multiTenant() {
		var err error
		if key, err = e.tenantKeys.Encode(make([]byte, 0, 128), client.FromContext(ctx).Metadata); err != nil {
			return nil, consumererror.NewPermanent(err)
		}
	}
	q.gatesMu.RLock()
	g := q.gates[queuedir.Tenant(key)]
	q.gatesMu.RUnlock()
	if g != nil {
		return g, nil
	}
	return q.openGate(queuedir.Tenant(key))
}

func (q *queue) openGate(tenant queuedir.Tenant) (g *gate, err error) {
	err = ErrClosed
	q.engine.call(func() {
		if len(q.lanes) >= maxLanes {
			q.expireLanes(time.Second)
		}
		if len(q.lanes) >= maxLanes && q.byFolder[tenant.Folder()] == nil {
			err = errLanes
			return
		}
		g, err = &q.laneOf(tenant).gate, nil
	})
	return g, err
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
