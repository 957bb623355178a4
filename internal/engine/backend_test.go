package engine

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/component"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// backend counts the items that arrive, and answers as it is told.
type backend struct {
	t            *testing.T
	wire, stored otlpwire.Compression

	mu           sync.Mutex
	items        []item
	arrivals     []int // ids, at their first delivery
	behaviour    behaviour
	requests     int
	inFlight     map[otlpwire.Signal]int
	mostInFlight int
}

type request struct {
	lane laneID
	ids  []int
	size int
}

// behaviour answers a request after a delay. A nil one takes everything at once.
type behaviour func(request) (reply.Outcome, time.Duration)

func always(verdict reply.Verdict, delay time.Duration) behaviour {
	return func(request) (reply.Outcome, time.Duration) {
		if verdict == reply.Delivered {
			return reply.Outcome{}, delay
		}
		return reply.Outcome{Verdict: verdict, Reason: "no"}, delay
	}
}

var (
	down = always(reply.Unavailable, time.Millisecond)
	hung = always(reply.Delivered, 24*time.Hour)
)

func slow(delay time.Duration) behaviour { return always(reply.Delivered, delay) }

// only applies a behaviour to the requests that match, and takes the others.
func only(match func(request) bool, b behaviour) behaviour {
	return func(req request) (reply.Outcome, time.Duration) {
		if match(req) {
			return b(req)
		}
		return reply.Outcome{}, time.Millisecond
	}
}

func holding(id int) func(request) bool {
	return func(req request) bool { return slices.Contains(req.ids, id) }
}

func in(lane laneID) func(request) bool { return func(req request) bool { return req.lane == lane } }

func (b *backend) answer(behaviour behaviour) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.behaviour = behaviour
}

func (b *backend) requestCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.requests
}

// link is one engine's connection to the backend.
type link struct {
	component.StartFunc
	component.ShutdownFunc
	*backend
	wire, stored otlpwire.Compression
	cut          bool
}

func (l *link) Compression() (wire, stored otlpwire.Compression) { return l.wire, l.stored }

func (l *link) Send(ctx context.Context, sent destination.Request) reply.Outcome {
	body, err := inflate(l.wire.Codec, sent.Body)
	assert.NoError(l.t, err)
	req := request{laneID{sent.Signal, strings.Join(sent.Metadata[tenantKey], ",")}, decode(sent.Signal, body), len(body)}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inFlight == nil {
		l.inFlight = map[otlpwire.Signal]int{}
	}
	l.requests++
	l.inFlight[sent.Signal]++
	l.mostInFlight = max(l.mostInFlight, l.inFlight[sent.Signal])
	outcome, delay := reply.Outcome{}, time.Duration(0)
	if l.behaviour != nil {
		outcome, delay = l.behaviour(req)
	}
	l.mu.Unlock()
	// Two timers of no length at once crash the race detector in a bubble: https://go.dev/issue/78156.
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			outcome = reply.Outcome{Verdict: reply.TimedOut, Reason: "timed out"}
		}
	}
	l.mu.Lock()
	l.inFlight[sent.Signal]--
	if l.cut {
		return reply.Outcome{Verdict: reply.Unavailable}
	}
	for i, id := range req.ids {
		if id >= len(l.items) || l.items[id].lane != req.lane {
			assert.Fail(l.t, "an item arrived damaged or in the wrong lane", "id %d in %v", id, req.lane)
			break
		}
		left := slices.ContainsFunc(outcome.Remaining, func(r otlpwire.Range) bool { return r.Lo <= i && i < r.Hi })
		if outcome.Verdict == reply.Delivered || len(outcome.Remaining) > 0 && !left {
			if l.items[id].delivered++; l.items[id].delivered == 1 {
				l.arrivals = append(l.arrivals, id)
			}
		}
	}
	return outcome
}

var zstdReader, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))

// zstdMu keeps the decoder, whose channel is from outside the bubbles, from ever being waited for.
var zstdMu sync.Mutex

func inflate(codec otlpwire.Codec, body []byte) ([]byte, error) {
	switch codec {
	case otlpwire.Gzip:
		r, err := gzip.NewReader(bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case otlpwire.Zstd:
		zstdMu.Lock()
		defer zstdMu.Unlock()
		return zstdReader.DecodeAll(body, nil)
	default:
		return body, nil
	}
}

// nesting lists the field numbers from a request down to its items. The engine never looks inside one.
func nesting(signal otlpwire.Signal) []protowire.Number {
	if signal == otlpwire.Metrics {
		return []protowire.Number{1, 2, 2, 5, 1}
	}
	return []protowire.Number{1, 2, 2}
}

func encode(signal otlpwire.Signal, parts [][]byte) []byte {
	for _, field := range slices.Backward(nesting(signal)) {
		b := make([]byte, 0, len(parts)*(len(parts[0])+8))
		for _, part := range parts {
			b = protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), part)
		}
		parts = [][]byte{b}
	}
	return parts[0]
}

func decode(signal otlpwire.Signal, payload []byte) (ids []int) {
	var walk func(b []byte, depth int)
	walk = func(b []byte, depth int) {
		if depth == 0 {
			ids = append(ids, int(binary.BigEndian.Uint64(b)))
			return
		}
		for len(b) > 0 {
			inner, n := protowire.ConsumeBytes(b[1:])
			walk(inner, depth-1)
			b = b[1+n:]
		}
	}
	walk(payload, len(nesting(signal)))
	return ids
}
