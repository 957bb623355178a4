package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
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
	deliveries   []delivered
	firstFailure map[laneID]time.Time
	behaviour    behaviour
	requests     int
	inFlight     map[otlpwire.Signal]int
	mostInFlight int
}

type request struct {
	lane           laneID
	ids            []int
	size, wireSize int
	// store has the backend keep an item at once, whatever it goes on to answer.
	store func(id int)
}

// delivered is a request that the engine was told had been taken.
type delivered struct {
	request
	at time.Time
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

// late stores a request at once, and answers after a delay, which the engine may not wait out.
func late(delay time.Duration) behaviour {
	return func(req request) (reply.Outcome, time.Duration) {
		for _, id := range req.ids {
			req.store(id)
		}
		return reply.Outcome{}, delay
	}
}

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
	req := request{
		lane: laneID{sent.Signal, strings.Join(sent.Metadata[tenantKey], ",")},
		ids:  decode(sent.Signal, body), size: len(body), wireSize: len(sent.Body),
	}
	var stored []int
	req.store = func(id int) { stored = append(stored, id) }

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut {
		return reply.Outcome{Verdict: reply.Unavailable}
	}
	for _, id := range req.ids {
		if id >= len(l.items) || l.items[id].lane != req.lane {
			assert.Fail(l.t, "an item arrived damaged or in the wrong lane", "id %d in %v", id, req.lane)
			return reply.Outcome{}
		}
	}
	if l.inFlight == nil {
		l.inFlight, l.firstFailure = map[otlpwire.Signal]int{}, map[laneID]time.Time{}
	}
	l.requests++
	l.inFlight[sent.Signal]++
	l.mostInFlight = max(l.mostInFlight, l.inFlight[sent.Signal])
	outcome, delay := reply.Outcome{}, time.Duration(0)
	if l.behaviour != nil {
		outcome, delay = l.behaviour(req)
	}
	l.take(stored)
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
		outcome = reply.Outcome{Verdict: reply.Unavailable}
	}
	if outcome.Verdict != reply.Delivered {
		for _, id := range stored {
			l.items[id].mayRepeat++
		}
		for i := 0; i < len(req.ids) && !outcome.Verdict.Refusal(); i++ {
			l.items[req.ids[i]].failures++
		}
		l.firstFailure[req.lane] = cmp.Or(l.firstFailure[req.lane], time.Now())
		return outcome
	}
	if stored == nil {
		l.take(req.ids)
	}
	l.deliveries = append(l.deliveries, delivered{req, time.Now()})
	return outcome
}

// take enters items in the ledger as arrived. The caller holds the lock.
func (b *backend) take(ids []int) {
	for _, id := range ids {
		b.items[id].lastArrivedAt = time.Now()
		if b.items[id].delivered++; b.items[id].delivered == 1 {
			b.items[id].arrivedAt, b.items[id].scouted = time.Now(), len(ids) == 1
			b.arrivals = append(b.arrivals, id)
		}
	}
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

// encode makes a request of one part, in one pass.
func encode(signal otlpwire.Signal, items [][]byte) []byte {
	fields := nesting(signal)
	inner := len(fields) - 1
	sizes := make([]int, inner) // of what each enclosing field holds
	for _, body := range items {
		sizes[inner-1] += 1 + protowire.SizeBytes(len(body))
	}
	for i := inner - 1; i > 0; i-- {
		sizes[i-1] = 1 + protowire.SizeBytes(sizes[i])
	}
	b := make([]byte, 0, 1+protowire.SizeBytes(sizes[0]))
	for i, size := range sizes {
		b = protowire.AppendVarint(protowire.AppendTag(b, fields[i], protowire.BytesType), uint64(size))
	}
	for _, body := range items {
		b = protowire.AppendBytes(protowire.AppendTag(b, fields[inner], protowire.BytesType), body)
	}
	return b
}

// appendPart appends a request of one part, and gives that part a resource.
func appendPart(payload []byte, source int, request []byte) []byte {
	field := func(b, body []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(b, 1, protowire.BytesType), body)
	}
	part, _ := protowire.ConsumeBytes(request[1:])
	resource := field(nil, field(nil, fmt.Append(nil, "key ", source)))
	return field(payload, append(field(nil, resource), part...))
}

// lineTimeTag begins a log record's timestamp, which may come before an item's id.
const lineTimeTag = 1<<3 | 1

func decode(signal otlpwire.Signal, payload []byte) (ids []int) {
	var walk func(b []byte, fields []protowire.Number)
	walk = func(b []byte, fields []protowire.Number) {
		if len(fields) == 0 {
			if b[0] == lineTimeTag {
				b = b[1+8:]
			}
			ids = append(ids, int(binary.BigEndian.Uint64(b)))
			return
		}
		for len(b) > 0 {
			inner, n := protowire.ConsumeBytes(b[1:])
			if protowire.Number(b[0]>>3) == fields[0] {
				walk(inner, fields[1:])
			}
			b = b[1+n:]
		}
	}
	walk(payload, nesting(signal))
	return ids
}
