package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/otelcarrier/carrier/exporter/carrierexporter"
	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
)

// letterTries is how often a dead letter is offered to a backend that is unavailable. After
// that its whole lane is passed over, so that one tenant's outage does not hold up the others.
const letterTries = 5

// letters is the transfer of dead letters: one pass over their log, which loses those that the
// backend takes. The engine would not do, because it holds on to data that keeps being refused.
type letters struct {
	reader  *reader
	config  *carrierexporter.Config
	backend *backend
	pace    *rate.Limiter
	cancel  context.CancelFunc
	ended   chan struct{}
	err     error // set before ended is closed

	mu     sync.Mutex
	log    *logstore.Log
	down   map[lane]bool
	passed int64 // items that were offered or passed over
	result tally
}

func startLetters(j job, b *backend, p *progress) (transfer, error) {
	l := &letters{
		reader: newReader(func(format string, args ...any) { writeLines(p, fmt.Sprintf(format, args...)) }),
		config: j.config, backend: b, pace: rate.NewLimiter(rate.Inf, 0),
		ended: make(chan struct{}), down: map[lane]bool{}, result: tally{left: j.found.total().items},
	}
	if limit := j.config.Queue.ReplayRateLimit; limit > 0 {
		l.pace = rate.NewLimiter(rate.Limit(limit), int(min(limit, math.MaxInt32)))
	}
	var err error
	if l.log, err = logstore.Open(l.reader.fs, queuedir.DeadLetterDir(j.path), 0); err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, l.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(l.ended)
		l.err = l.sendAll(ctx, j)
	}()
	return l, nil
}

func (l *letters) poll() (items int64, done bool) {
	select {
	case <-l.ended:
		done = true
	default:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.passed, done
}

func (l *letters) stop() (tally, error) {
	l.cancel()
	<-l.ended
	return l.result, l.err
}

func (l *letters) sendAll(stopped context.Context, j job) error {
	senders, ctx := errgroup.WithContext(stopped)
	senders.SetLimit(l.config.Queue.Senders)
	// The headers come from a view of their own, so that senders can change the log meanwhile.
	// The survey has reported their damage.
	chosen := filter{signalFilter: signalFilter{j.found.signals()}, DeadLetters: true}
	err := newReader(func(string, ...any) {}).batches(j.folder, chosen, func(b batch) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if orderOf(l.config, b.signal()) == engine.Strict {
			return l.send(ctx, b)
		}
		senders.Go(func() error { return l.send(ctx, b) })
		return nil
	})
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	return errors.Join(err, senders.Wait())
}

// send offers a letter, and if it is too large, its halves.
func (l *letters) send(ctx context.Context, b batch) error {
	own := lane{signal: b.signal(), tenant: b.tenant()}
	l.mu.Lock()
	down := l.down[own]
	l.mu.Unlock()
	if down {
		return l.settle(b, tally{})
	}

	raw, err := b.request(l.reader.fs)
	if _, damaged := errors.AsType[*format.Damage](err); damaged {
		return errors.Join(l.reader.skip(err), l.settle(b, tally{lost: b.items()}))
	}
	if err != nil {
		return errors.Join(l.reader.skip(err), l.settle(b, tally{}))
	}
	wire, _ := l.backend.Compression()
	out, err := l.offer(ctx, destination.Request{Signal: b.signal(), Body: wire.Compress(b.signal(), raw), Metadata: b.tenant().Metadata()})
	switch {
	case err != nil:
		l.mu.Lock()
		l.down[own] = true
		l.mu.Unlock()
	case out.Verdict == reply.Delivered:
		rejected := min(max(int64(out.Rejected), 0), b.items())
		return l.settle(b, tally{delivered: b.items() - rejected, lost: rejected})
	case out.Verdict == reply.TooLarge && b.items() > 1 && b.signal().Divisible():
		first, second := b, b
		first.Hi, second.Lo = (b.Lo+b.Hi)/2, (b.Lo+b.Hi)/2
		return errors.Join(l.send(ctx, first), l.send(ctx, second))
	}
	return l.settle(b, tally{})
}

var errUnavailable = errors.New("the backend is unavailable")

// offer returns the backend's word on a request, or an error if it gave none.
// A request that has gone out is seen through even if ctx ends.
func (l *letters) offer(ctx context.Context, req destination.Request) (reply.Outcome, error) {
	retry := l.config.Retry
	return backoff.Retry(ctx, func() (out reply.Outcome, err error) {
		if err := l.awaitTurn(ctx, len(req.Body)); err != nil {
			return out, err
		}
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.config.Timeout)
		defer cancel()
		out = l.backend.Send(attempt, req)
		switch {
		case out.Verdict != reply.Unavailable && out.Verdict != reply.TimedOut && out.Verdict != reply.Unreachable:
			return out, nil
		case out.RetryAfter > 0:
			return out, backoff.RetryAfter(out.RetryAfter, errUnavailable)
		}
		return out, errUnavailable
	}, backoff.WithMaxTries(letterTries), backoff.WithMaxElapsedTime(0), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: retry.InitialInterval, RandomizationFactor: retry.RandomizationFactor,
		Multiplier: retry.Multiplier, MaxInterval: retry.MaxInterval,
	}))
}

// awaitTurn keeps to replay_rate_limit. The limiter grants at most a second's worth at a time.
func (l *letters) awaitTurn(ctx context.Context, size int) error {
	for step := l.pace.Burst(); step > 0 && size > 0; size -= step {
		if err := l.pace.WaitN(ctx, min(size, step)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// settle removes a letter that was delivered or lost, and keeps any other.
func (l *letters) settle(b batch, fate tally) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.passed += b.items()
	if fate == (tally{}) {
		return nil
	}
	l.result.delivered += fate.delivered
	l.result.lost += fate.lost
	l.result.left -= b.items()
	l.log.Ack(b.Entry)
	return l.log.Flush()
}
