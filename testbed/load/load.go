// Package load sends encoded requests to a collector over OTLP, and records the answers.
package load

import (
	"context"
	"crypto/tls"
	"slices"
	"sync"
	"time"

	"github.com/otelcarrier/carrier/testbed/ledger"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

const requestTimeout = time.Minute

// Sender describes a load. It sends each request once, whatever the answer.
type Sender struct {
	// Endpoint is host:port for gRPC, or a URL for HTTP.
	Endpoint string
	// TLS, if set, secures the connections.
	TLS *tls.Config
	// Encoding, if set, is the one that the source has been through [telemetry.Source.Compress] with.
	Encoding string
	// Ledger, if set, hears of every item offered and acknowledged.
	Ledger *ledger.Ledger
	// Callers is the number of requests in flight. The default is 1, which keeps their order.
	Callers int
	// Connections are shared out among the callers. The default is 1. HTTP opens one for each caller in any case.
	Connections int
	// ItemsPerSecond paces the load. The default is as fast as it is answered.
	ItemsPerSecond int
	// Headers holds sets of headers, which successive requests take in turn.
	Headers []map[string]string
	// StopAtError ends the load at the first request that fails.
	StopAtError bool
}

// Receipt is the fate of one request.
type Receipt struct {
	IDs            []telemetry.ID
	Size           int
	Sent, Answered time.Time
	Err            error // nil if it was acknowledged
}

// Receipts lists requests in the order in which their source gave them.
type Receipts []Receipt

// Send sends until the source or the context ends. Requests in flight are always seen through.
func (s Sender) Send(ctx context.Context, source telemetry.Source) (Receipts, error) {
	var conns []connection
	defer func() {
		for _, conn := range conns {
			_ = conn.Close() // every request has had its answer
		}
	}()
	for range max(1, s.Connections) {
		conn, err := s.connect()
		if err != nil {
			return nil, err
		}
		conns = append(conns, conn)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	r := &run{Sender: s, source: source, start: time.Now()}
	var callers sync.WaitGroup
	for caller := range max(1, s.Callers) {
		conn := conns[caller%len(conns)]
		callers.Go(func() {
			for turn, request, ok := r.next(ctx); ok; turn, request, ok = r.next(ctx) {
				if r.send(context.WithoutCancel(ctx), conn, turn, request) != nil && s.StopAtError {
					stop()
				}
			}
		})
	}
	callers.Wait()
	return r.receipts, nil
}

// Start sends in the background. The function that it returns ends the load and gives the result of [Sender.Send].
func (s Sender) Start(ctx context.Context, source telemetry.Source) (stop func() (Receipts, error)) {
	ctx, cancel := context.WithCancel(ctx)
	var (
		sending  sync.WaitGroup
		receipts Receipts
		err      error
	)
	sending.Go(func() { receipts, err = s.Send(ctx, source) })
	return func() (Receipts, error) {
		cancel()
		sending.Wait()
		return receipts, err
	}
}

// run is what the callers of one Send share.
type run struct {
	Sender
	start time.Time

	taking sync.Mutex // held while pacing too
	source telemetry.Source
	items  int

	mu       sync.Mutex
	receipts Receipts
}

// next waits until a request is due, and keeps a place for its receipt.
func (r *run) next(ctx context.Context) (turn int, request telemetry.Request, ok bool) {
	r.taking.Lock()
	defer r.taking.Unlock()
	if r.ItemsPerSecond > 0 {
		due := r.start.Add(time.Duration(r.items) * time.Second / time.Duration(r.ItemsPerSecond))
		if wait := time.Until(due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
		}
	}
	if ctx.Err() != nil {
		return 0, request, false
	}
	if request, ok = r.source(); !ok {
		return 0, request, false
	}
	r.items += len(request.IDs)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.receipts = append(r.receipts, Receipt{})
	return len(r.receipts) - 1, request, true
}

func (r *run) send(ctx context.Context, conn connection, turn int, request telemetry.Request) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var headers map[string]string
	if len(r.Headers) > 0 {
		headers = r.Headers[turn%len(r.Headers)]
	}
	body := request.Body
	if r.Encoding != "" {
		body = request.Compressed
	}
	acknowledge := func() {}
	if r.Ledger != nil {
		acknowledge = r.Ledger.Offer(request.IDs)
	}

	receipt := Receipt{IDs: request.IDs, Size: len(request.Body), Sent: time.Now()}
	receipt.Err = conn.export(ctx, request.Signal, body, headers)
	receipt.Answered = time.Now()
	if receipt.Err == nil {
		acknowledge()
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.receipts[turn] = receipt
	return receipt.Err
}

// Err returns the first failure, if any.
func (rs Receipts) Err() error {
	for _, r := range rs {
		if r.Err != nil {
			return r.Err
		}
	}
	return nil
}

// Acknowledged returns the requests that succeeded.
func (rs Receipts) Acknowledged() Receipts {
	return slices.DeleteFunc(slices.Clone(rs), func(r Receipt) bool { return r.Err != nil })
}

// IDs returns the items of all the requests, in order.
func (rs Receipts) IDs() []telemetry.ID {
	var ids []telemetry.ID
	for _, r := range rs {
		ids = append(ids, r.IDs...)
	}
	return ids
}

// Size is the encoded size of all the requests.
func (rs Receipts) Size() (size int64) {
	for _, r := range rs {
		size += int64(r.Size)
	}
	return size
}

// AnswerTimes returns how long each request took.
func (rs Receipts) AnswerTimes() []time.Duration {
	times := make([]time.Duration, len(rs))
	for i, r := range rs {
		times[i] = r.Answered.Sub(r.Sent)
	}
	return times
}

// Percentile returns the nearest-rank percentile of times, which it sorts and which must not be empty.
func Percentile(times []time.Duration, percent int) time.Duration {
	slices.Sort(times)
	return times[max(0, (len(times)*percent+99)/100-1)]
}
