package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/consumer/consumererror"

	"github.com/otelcarrier/carrier/internal/caller"
	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/ringqueue"
)

// Why a request was not accepted. The caller may try again.
var (
	ErrFull   = errors.New("the queue is full")
	ErrClosed = errors.New("the queue is shutting down")

	errShare = fmt.Errorf("%w: this tenant has reached max_tenant_size, or its share of max_disk_size", ErrFull)
	errLanes = fmt.Errorf("%w: it holds data of %d combinations of metadata_keys, which is the limit", ErrFull, maxLanes)
	errJam   = fmt.Errorf("%w: the backend is not taking its oldest data, and no more can be spilled", ErrFull)
	errOther = errors.New("another tenant has jammed the ring")
)

var errItemSize = fmt.Errorf("one item is larger than the limit of %d bytes", otlpwire.MaxSize)

// intake is all that the callers of one signal touch.
type intake struct {
	signal       otlpwire.Signal
	ring         *ringqueue.Ring
	recordSize   int // larger requests are split
	keys         queuedir.TenantKeys
	wire         otlpwire.Compression
	rejects      bool
	blockTimeout time.Duration

	appraiser appraiser

	mail *mailbox
	// These run on the loop.
	openGate func(queuedir.Tenant) *gate // nil at the limit of lanes
	host     func(_ *lane.Guest, cause error)
	withdraw func(*lane.Guest)

	// Set by the loop.
	only    *gate       // without metadata_keys
	gates   sync.Map    // by tenant
	noLanes atomic.Bool // the limit of lanes was met since the last tick
	jam     condition   // raised while a caller waits for room that only the backend can make

	refusal atomic.Pointer[cause] // the latest, until the loop takes it
	refused atomic.Int64          // items
	blocked atomic.Int64          // nanoseconds
}

// putting is one call of Put.
type putting struct {
	*intake
	ctx   context.Context
	gate  *gate
	began time.Time
}

func (in *intake) put(ctx context.Context, req otlpwire.Request) (err error) {
	if req.Items == 0 {
		return nil
	}
	p, left := putting{intake: in, ctx: ctx, began: time.Now()}, req.Items
	defer func() {
		if err != nil {
			in.refused.Add(int64(left))
			refusal := cause{text: err.Error()}
			if p.gate != nil {
				refusal.tenant = p.gate.tenant
			}
			if !errors.Is(err, ErrClosed) {
				in.refusal.Store(&refusal)
			}
		}
	}()
	if p.gate, err = in.gateFor(ctx); err != nil {
		return err
	}
	if len(req.Compressed) <= in.recordSize && in.appraiser.keeps(req) {
		return p.record(&ringqueue.Entry{
			Payload: req.Compressed, Items: req.Items, Codec: uint8(req.Codec), RawSize: len(req.Bytes),
			Note: otlpwire.SamplePeriod(req.Signal, req.Bytes).Append(nil),
		}, p.began)
	}
	if len(req.Bytes) <= in.recordSize {
		return p.record(&ringqueue.Entry{Payload: req.Bytes, Items: req.Items}, p.began)
	}
	for chunk, err := range otlpwire.Split(req.Signal, req.Bytes, in.recordSize) {
		if err != nil {
			return consumererror.NewPermanent(err)
		}
		if err := p.record(&ringqueue.Entry{Payload: chunk.Bytes, Items: chunk.Items}, time.Now()); err != nil {
			return err
		}
		left -= chunk.Items
	}
	return nil
}

func (in *intake) gateFor(ctx context.Context) (*gate, error) {
	if in.only != nil {
		return in.only, nil
	}
	key, err := in.keys.Encode(make([]byte, 0, 128), client.FromContext(ctx).Metadata)
	if err != nil {
		return nil, consumererror.NewPermanent(err)
	}
	tenant := queuedir.Tenant(key)
	if g, ok := in.gates.Load(tenant); ok {
		return g.(*gate), nil
	}
	var opened *gate
	if !in.noLanes.Load() && !in.mail.call(func() { opened = in.openGate(tenant) }) {
		return nil, ErrClosed
	}
	if opened == nil {
		return nil, errLanes
	}
	return opened, nil
}

func (p *putting) record(entry *ringqueue.Entry, now time.Time) error {
	if !p.gate.open.up.Load() {
		if err := p.awaitShare(); err != nil {
			return err
		}
		now = time.Now()
	}
	hint := p.gate.hint
	if p.only != nil {
		hint = p.ring.Affinity()
	}
	entry.Key, entry.Time = string(p.gate.tenant), now.UnixNano()
	err := p.ring.TryPut(hint, entry)
	if errors.Is(err, ringqueue.ErrFull) {
		err = p.awaitRoom(hint, entry)
	}
	switch {
	case err == nil:
	case errors.Is(err, ringqueue.ErrClosed):
		return ErrClosed
	case errors.Is(err, ringqueue.ErrTooLarge), errors.Is(err, ringqueue.ErrMirror), errors.Is(err, errOther):
		return p.aroundRing(entry, err)
	}
	return err
}

// waiting begins a wait, and counts it. A network client can try again, so all the waits of its
// request share one deadline. Any other caller would lose its data, and waits as long as its context lets it.
func (p *putting) waiting(cause error) (_ context.Context, done func()) {
	ctx, cancel, start := p.ctx, func() {}, time.Now()
	if caller.FromNetwork(ctx) {
		ctx, cancel = context.WithDeadlineCause(ctx, p.began.Add(p.blockTimeout), cause)
	}
	return ctx, func() {
		cancel()
		p.blocked.Add(int64(time.Since(start)))
	}
}

func (p *putting) awaitShare() error {
	if p.rejects {
		return errShare
	}
	ctx, done := p.waiting(errShare)
	defer done()
	select {
	case <-p.gate.open.raised().Done():
		return nil
	case <-p.mail.closing:
		return ErrClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// awaitRoom waits for ring space. If another tenant has jammed the ring, this one's data goes around it.
func (p *putting) awaitRoom(hint uint32, entry *ringqueue.Entry) error {
	ctx, done := p.waiting(ErrFull)
	defer done()
	if p.rejects || p.only == nil && !p.gate.cannotSpill.Load() {
		untilJam, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(p.jam.raised(), func() { cancel(errJam) })()
		switch err := p.ring.Put(untilJam, hint, entry); {
		case errors.Is(err, errJam) && p.only == nil && !p.gate.cannotSpill.Load():
			return errOther
		case !errors.Is(err, errJam) || p.rejects:
			return err
		}
	}
	return p.ring.Put(ctx, hint, entry)
}

// aroundRing makes a batch of its own of a record that cannot use the ring. The caller is answered once
// the batch is delivered or synced in the log, and until then it counts as neither accepted nor queued.
func (p *putting) aroundRing(entry *ringqueue.Entry, cause error) error {
	if len(entry.Payload) > otlpwire.MaxSize {
		return consumererror.NewPermanent(errItemSize)
	}
	failure := fmt.Errorf("%w: neither the backend nor the disk queue took the request, and the ring could not: %s", ErrFull, cause.Error())
	compression := p.wire
	if entry.Codec != 0 {
		compression = otlpwire.Compression{} // a copy
	}
	answered := make(chan struct{})
	guest := &lane.Guest{
		Origin: lane.Client, Done: func() { close(answered) },
		Key: entry.Key, Signal: uint8(p.signal), Codec: uint8(p.wire.Codec),
		Items: entry.Items, RawSize: cmp.Or(entry.RawSize, len(entry.Payload)), Oldest: entry.Time, Newest: entry.Time,
		Body: compression.Compress(p.signal, entry.Payload),
	}
	ctx, done := p.waiting(failure)
	defer done()
	p.mail.post(func() { p.host(guest, cause) })
	select {
	case <-answered:
	case <-p.mail.stopped:
	case <-ctx.Done():
		p.mail.call(func() { p.withdraw(guest) })
		failure = context.Cause(ctx)
	}
	switch {
	case isClosed(answered) && guest.HandedBack == nil:
		return nil
	case isClosed(p.mail.closing):
		return ErrClosed
	}
	return failure
}
