package engine

import (
	"context"
	"errors"
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
)

// evictionTime is about how long it takes to delete a segment.
const evictionTime = 100 * time.Millisecond

type piece = delivery.Piece[*batch]

// dispatch starts the attempts that the lane's window asks for, while there are senders.
func (l *lane) dispatch() {
	for !l.empty() && l.maySend() && l.hasSender() {
		p := l.window.Next(l.engine.now, l)
		if p == nil {
			return
		}
		l.begin(p)
	}
}

// hasSender keeps some senders for tenants with nothing in flight and nothing wrong, so that
// those whose requests hang cannot hold them all. Failing tenants may always have one between
// them, or they could never recover while the others are busy.
func (l *lane) hasSender() bool {
	switch {
	case l.window.Sending() > 0:
		return l.has(spareSender)
	case l.window.Failing() && l.queue.keptSenders > 0:
		return l.has(probeSender) || l.has(spareSender)
	default:
		return l.has(anySender)
	}
}

// attempt is one request. Its job fills in the second half.
type attempt struct {
	piece    *piece
	signal   otlpwire.Signal
	metadata map[string][]string
	parts    []part
	replay   bool
	probe    bool
	began    time.Time

	body    []byte
	rawSize int
	err     error // kept the request from being made
	damaged otlpwire.Range
	outcome reply.Outcome
}

// part is items of one sealed body: the one given, or else the entry's in the log.
type part struct {
	logstore.Entry
	body    []byte
	inBatch otlpwire.Range
}

func (l *lane) begin(p *piece) {
	e, b := l.engine, p.Batch
	a := &attempt{piece: p, signal: l.queue.signal, metadata: l.metadata, replay: b.stored != nil, began: e.now}
	if a.replay {
		l.replaying++
		for entry, r := range b.entries(p.Range) {
			a.parts = append(a.parts, part{Entry: entry, inBatch: r})
		}
	} else {
		a.parts = []part{{logstore.Entry{Meta: l.meta(b), Lo: p.Lo, Hi: p.Hi}, b.body, p.Range}}
	}
	l.queue.sending++
	if a.probe = l.window.Failing(); a.probe {
		l.queue.probing++
	}
	wait := e.now.Sub(b.oldest)
	e.start(func() func() {
		if a.err = e.prepare(a); a.err == nil {
			e.send(a, wait)
		}
		return func() { l.finish(a) }
	})
}

// prepare makes the request's body. As a rule that is the sealed body as it is; only a part
// of one, several merged, or one in another codec is decompressed and compressed again.
func (e *Engine) prepare(a *attempt) (err error) {
	raw := make([][]byte, 0, len(a.parts))
	for _, p := range a.parts {
		a.damaged = p.inBatch
		body := p.body
		if a.replay {
			if body, err = e.read(p.Entry); err != nil {
				return err
			}
		}
		whole, codec := p.Hi-p.Lo == p.Items, otlpwire.Codec(p.Codec)
		if whole && len(a.parts) == 1 && codec == e.wire.Codec {
			a.body, a.rawSize = body, p.RawSize
			return nil
		}
		if body, err = queuedir.Unpack(p.Entry, body); err != nil {
			return err
		}
		raw, a.rawSize = append(raw, body), a.rawSize+len(body)
	}
	if a.body = raw[0]; len(raw) > 1 || e.wire.Codec != otlpwire.None {
		a.body = e.wire.Compress(a.signal, raw...)
	}
	return nil
}

func (e *Engine) send(a *attempt, queueWait time.Duration) {
	ctx := e.sends
	if e.set.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.set.Timeout)
		defer cancel()
	}
	start := time.Now()
	a.outcome = e.set.Destination.Send(ctx, destination.Request{Signal: a.signal, Body: a.body, Metadata: a.metadata})
	if e.set.OnAttempt != nil {
		e.set.OnAttempt(Attempt{a.signal, a.outcome.Verdict == reply.Delivered, queueWait, time.Since(start)})
	}
}

func (l *lane) finish(a *attempt) {
	e, p, b := l.engine, a.piece, a.piece.Batch
	l.touch()
	l.queue.sending--
	if a.probe {
		l.queue.probing--
	}
	if a.replay {
		l.replayed(e.now.Sub(a.began), e.set.Senders)
	}
	_, damaged := errors.AsType[*format.Damage](a.err)
	tookAny := a.err == nil && (a.outcome.Verdict == reply.Delivered || a.outcome.Remaining != nil)
	switch {
	case e.sends.Err() != nil && !tookAny:
		l.window.Return(p, e.now) // cut short by shutdown, which says nothing about it
	case damaged || errors.Is(a.err, queuedir.ErrUndecodable):
		// It may only have been evicted, which sweep finds once the eviction has been reported.
		if l.window.Return(p, e.now.Add(evictionTime)); !l.log.evicting && !l.sweep() {
			l.window.Cut(p, a.damaged)
			l.drop(b, a.damaged, Damaged, a.err.Error())
		}
	case a.err != nil:
		l.failRead(a.err)
		l.window.Return(p, l.log.readAt)
	default:
		l.conclude(a)
	}
}

// conclude acts on the backend's reply.
func (l *lane) conclude(a *attempt) {
	p, b, out := a.piece, a.piece.Batch, a.outcome
	result := l.window.Finish(p, a.rawSize, out, l.engine.now)
	rejected := int64(min(max(out.Rejected, 0), p.Items()))
	switch {
	case out.Verdict != reply.Delivered:
		rejected = 0
	case rejected > 0:
		l.queue.noteLoss(Rejected.String(), out.Reason)
	case out.Reason != "":
		l.queue.noteWarning(out.Reason)
	}
	for _, r := range result.Delivered {
		l.settle(b, r, func(t *Totals, items int64) {
			t.Delivered += items - rejected
			t.Dropped[Rejected] += rejected
			if a.replay {
				t.Replayed += items - rejected
			}
		})
	}
	switch {
	case result.GivenUp:
		l.engine.dead.add(l, a)
	case out.Verdict != reply.Delivered:
		l.count(func(t *Totals) { t.Retries++ })
		l.lastFailure = out.Reason
		if l.window.Failing() {
			l.queue.noteOutage(l)
		}
	}
}
