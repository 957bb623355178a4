package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/ringqueue"
)

// Why a request was not accepted. The caller may try again.
var (
	ErrFull   = errors.New("the queue is full")
	ErrClosed = errors.New("the queue is shutting down")

	errShare = fmt.Errorf("%w: this tenant has used its share of max_disk_size", ErrFull)
	errLanes = fmt.Errorf("%w: it holds data of %d combinations of metadata_keys, which is the limit", ErrFull, maxLanes)
	errJam   = fmt.Errorf("%w: the backend is not taking its oldest data, and no more can be spilled", ErrFull)
)

// Why a request never will be.
var (
	errItemSize = fmt.Errorf("one item is larger than the limit of %d bytes", otlpwire.MaxSize)
)

// Put accepts a request for the lane of ctx's client metadata, and does not keep its bytes.
// When it returns nil, every item is as safe as the durability promises. A request that is
// split can fail after its first part was accepted; a retry then repeats that part.
func (e *Engine) Put(ctx context.Context, req otlpwire.Request) error {
	q := e.bySignal[req.Signal]
	if q == nil || e.set.DrainOnly {
		return fmt.Errorf("the queue does not take %s", req.Signal)
	}
	if req.Items == 0 {
		return nil
	}
	accepted, err := q.put(ctx, req)
	if err != nil {
		q.refused.Add(int64(req.Items - accepted))
	}
	return err
}

func (q *queue) put(ctx context.Context, req otlpwire.Request) (accepted int, err error) {
	g, err := q.gateFor(ctx)
	if err != nil {
		return 0, err
	}
	if len(req.Bytes) <= q.recordSize {
		return 0, q.putRecord(ctx, g, req.Bytes, req.Items)
	}
	return q.putChunks(ctx, g, req)
}

func (q *queue) putChunks(ctx context.Context, g *gate, req otlpwire.Request) (accepted int, err error) {
	for chunk, err := range otlpwire.Split(req.Signal, req.Bytes, q.recordSize) {
		if err != nil {
			return accepted, consumererror.NewPermanent(err)
		}
		if err := q.putRecord(ctx, g, chunk.Bytes, chunk.Items); err != nil {
			return accepted, err
		}
		accepted += chunk.Items
	}
	return accepted, nil
}

func (q *queue) putRecord(ctx context.Context, g *gate, payload []byte, items int) error {
	if !g.open.up.Load() {
		if err := q.awaitShare(ctx, g); err != nil {
			return err
		}
	}
	hint := g.hint
	if !q.engine.multiTenant() {
		hint = q.ring.Affinity()
	}
	entry := &ringqueue.Entry{Key: string(g.tenant), Payload: payload, Items: items, Time: time.Now().UnixNano()}
	err := q.ring.TryPut(hint, entry)
	if err == nil {
		return nil
	}
	if errors.Is(err, ringqueue.ErrFull) {
		err = q.awaitRoom(ctx, g, hint, entry)
	}
	switch {
	case errors.Is(err, ringqueue.ErrClosed):
		return ErrClosed
	case errors.Is(err, ringqueue.ErrTooLarge), errors.Is(err, ringqueue.ErrMirror), errors.Is(err, errJam) && q.mayBypass(g):
		return q.putUnmirrored(ctx, g, entry, err)
	}
	return err
}

// mayBypass reports whether a caller should go around a jammed ring: another tenant jammed it,
// and the backend or the log is likely to take this one's data.
func (q *queue) mayBypass(g *gate) bool { return q.engine.multiTenant() && !g.stuck.Load() }

// blocking bounds a wait by block_timeout, and counts it.
func (q *queue) blocking(ctx context.Context, cause error) (_ context.Context, done func()) {
	start := time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, q.engine.set.BlockTimeout, cause)
	return ctx, func() {
		cancel()
		q.blocked.Add(int64(time.Since(start)))
	}
}

func (q *queue) awaitShare(ctx context.Context, g *gate) error {
	if q.engine.set.Policy == Reject {
		return errShare
	}
	ctx, done := q.blocking(ctx, errShare)
	defer done()
	select {
	case <-g.open.raised().Done():
		return nil
	case <-q.engine.closing:
		return ErrClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// awaitRoom waits under every policy, because a ring that is only waiting for compression
// or for the disk is not a full queue. The policies differ in what a jam does.
func (q *queue) awaitRoom(ctx context.Context, g *gate, hint uint32, entry *ringqueue.Entry) error {
	ctx, done := q.blocking(ctx, ErrFull)
	defer done()
	if q.engine.set.Policy == Reject || q.mayBypass(g) {
		untilJam, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(q.jam.raised(), func() { cancel(errJam) })()
		err := q.ring.Put(untilJam, hint, entry)
		if !errors.Is(err, errJam) || q.engine.set.Policy == Reject || q.mayBypass(g) {
			return err
		}
	}
	return q.ring.Put(ctx, hint, entry)
}

// caller is a Put whose batch is not in the ring. It is answered once the batch is delivered
// or synced in the log, and until then the batch counts as neither accepted nor queued.
type caller struct {
	tenant   queuedir.Tenant
	cause    error // why it could not use the ring
	deadline time.Time
	answer   chan error
	answered bool
}

func (q *queue) putUnmirrored(ctx context.Context, g *gate, entry *ringqueue.Entry, cause error) error {
	e := q.engine
	if len(entry.Payload) > otlpwire.MaxSize {
		return consumererror.NewPermanent(errItemSize)
	}
	body := e.wire.Compress(q.signal, entry.Payload)
	now := time.Now()
	c := &caller{tenant: g.tenant, cause: cause, deadline: now.Add(e.set.BlockTimeout), answer: make(chan error, 1)}
	b := &batch{
		stage: sealed, items: entry.Items, unsettled: entry.Items, rawSize: len(entry.Payload),
		oldest: now, newest: now, sealedAt: now, body: body, caller: c,
	}
	e.post(func() {
		if e.shutdown.begun() {
			c.answer <- ErrClosed
			return
		}
		if errors.Is(cause, ringqueue.ErrMirror) {
			e.noteDiskTrouble(cause)
		}
		q.inbox = append(q.inbox, b)
	})
	select {
	case err := <-c.answer:
		return err
	case <-e.stopped:
		return ErrClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
