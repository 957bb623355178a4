package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/consumer/consumererror"
)

// gate is what callers know of a lane. The loop sets it.
type gate struct {
	tenant Tenant
	hint   uint32
	// lagging is set while the lane fails or has a backlog.
	lagging atomic.Bool
	// open is lowered while the lane has used up its share of a nearly full disk. Refusing its
	// callers here keeps what cannot be spilled out of the ring, where it would block every tenant.
	open flag
}

// gateFor returns the gate of a caller's lane.
func (q *queue) gateFor(ctx context.Context) (*gate, error) {
	var key []byte
	if e := q.engine; e.multiTenant() {
		key = appendTenant(make([]byte, 0, 128), e.set.MetadataKeys, client.FromContext(ctx).Metadata)
		if len(key) > maxTenantSize {
			return nil, consumererror.NewPermanent(errTenantSize)
		}
	}
	q.gatesMu.RLock()
	g := q.gates[Tenant(key)]
	q.gatesMu.RUnlock()
	if g != nil {
		return g, nil
	}
	return q.openGate(Tenant(key))
}

func (q *queue) openGate(tenant Tenant) (g *gate, err error) {
	err = ErrClosed
	q.engine.call(func() {
		if len(q.lanes) >= maxLanes {
			q.expireLanes(time.Second)
		}
		if len(q.lanes) >= maxLanes && q.byFolder[tenant.folder()] == nil {
			err = errLanes
			return
		}
		g, err = &q.laneOf(tenant).gate, nil
	})
	return g, err
}

// flag is a condition that the loop sets and callers wait for. It starts lowered.
type flag struct {
	up     atomic.Bool
	mu     sync.Mutex
	ctx    context.Context // done while the flag is up; nil until someone waits
	cancel context.CancelFunc
}

func (f *flag) set(up bool) {
	if f.up.Load() == up {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.up.Store(up)
	if f.ctx != nil {
		f.cancel()
		f.ctx = nil
	}
}

// raised returns a context that ends when the flag is up.
func (f *flag) raised() context.Context {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx == nil {
		f.ctx, f.cancel = context.WithCancel(context.Background())
		if f.up.Load() {
			f.cancel()
		}
	}
	return f.ctx
}
