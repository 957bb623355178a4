// Package backend is an OTLP server that counts what it receives and misbehaves on demand.
package backend

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/otelcarrier/carrier/testbed/ledger"
	"github.com/otelcarrier/carrier/testbed/loopback"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// Protocol is an OTLP transport, by its key in Carrier's config.
type Protocol string

// The protocols. Both take gzip, zstd and uncompressed protobuf.
const (
	GRPC Protocol = "grpc"
	HTTP Protocol = "http"
)

// Endpoint is what a client calls a server of this protocol: host:port for gRPC, and a URL for HTTP.
func (p Protocol) Endpoint(address *loopback.Address, secure bool) string {
	switch {
	case p != HTTP:
		return address.String()
	case secure:
		return "https://" + address.String()
	default:
		return "http://" + address.String()
	}
}

// Config describes a backend. Its zero value is a gRPC backend that decodes and keeps every delivery.
type Config struct {
	Protocol Protocol
	// TLS, if set, secures every connection.
	TLS *tls.Config
	// Ledger, if set, hears of every item that the backend takes.
	Ledger *ledger.Ledger
	// MaxRequestSize is the transport's limit, after decompression: beyond it gRPC itself answers
	// RESOURCE_EXHAUSTED, and HTTP 413. The default is 256 MiB.
	MaxRequestSize int
	// BitsPerSecond, if set, is the bandwidth towards the backend, which all connections share.
	BitsPerSecond int
	// Cheap suits benchmarks: ids come from [telemetry.Scan], and only totals are kept.
	Cheap bool
}

// Request is what the backend knows of one export request.
type Request struct {
	Signal    telemetry.Signal
	IDs       []telemetry.ID
	Header    http.Header // gRPC metadata too
	Encoding  string      // "gzip", "zstd" or ""
	Size      int         // after decompression
	WireBytes int
	Body      []byte    // after decompression; only a rule sees it
	Connected time.Time // when its connection was opened
	Time      time.Time // when it came in; in a delivery, when it was taken
}

// Totals counts requests.
type Totals struct {
	Received  int // read whole, whatever the answer
	Refused   int // by a rule
	Delivered int
	WireBytes int64 // of those delivered
}

// Backend keeps its address for life, through any number of outages. It is safe for concurrent use.
type Backend struct {
	config  Config
	address *loopback.Address
	link    link

	serving sync.Mutex
	stop    func() // nil while down

	mu         sync.Mutex
	rules      []Rule
	totals     Totals
	deliveries []Request
}

// New returns a backend that is down.
func New(config Config) (*Backend, error) {
	if config.Protocol == "" {
		config.Protocol = GRPC
	}
	if config.MaxRequestSize == 0 {
		config.MaxRequestSize = 256 << 20
	}
	address, err := loopback.Reserve()
	if err != nil {
		return nil, err
	}
	b := &Backend{config: config, address: address}
	if config.BitsPerSecond > 0 {
		b.link.bandwidth = rate.NewLimiter(rate.Limit(config.BitsPerSecond)/8, packetSize)
	}
	return b, nil
}

// Protocol is the transport that the backend serves.
func (b *Backend) Protocol() Protocol { return b.config.Protocol }

// Endpoint is the value of an exporter's endpoint key.
func (b *Backend) Endpoint() string {
	return b.config.Protocol.Endpoint(b.address, b.config.TLS != nil)
}

// Up serves requests.
func (b *Backend) Up() error {
	serve := b.serveGRPC
	if b.config.Protocol == HTTP {
		serve = b.serveHTTP
	}
	return b.listen(func(listener net.Listener) func() { return serve(linkListener{listener, &b.link}) })
}

// Reset accepts connections only to reset them.
func (b *Backend) Reset() error { return b.listen(serveResets) }

// Down cuts all connections and refuses new ones.
func (b *Backend) Down() { _ = b.listen(nil) }

// Close takes the backend down for good.
func (b *Backend) Close() {
	b.Down()
	b.address.Release()
}

// listen replaces the current server, if any, with the one that serve starts, if any.
func (b *Backend) listen(serve func(net.Listener) (stop func())) error {
	b.serving.Lock()
	defer b.serving.Unlock()
	if b.stop != nil {
		b.stop()
		b.stop = nil
	}
	if serve == nil {
		return nil
	}
	listener, err := b.address.Listen()
	if err != nil {
		return err
	}
	stop := serve(listener)
	b.stop = func() {
		_ = listener.Close() // a server that has not begun to accept would close it too late
		stop()
	}
	return nil
}

func serveResets(listener net.Listener) (stop func()) {
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}
	})
	return accepting.Wait
}

// SetRules replaces the rules that later requests pass through, in order. With none, the backend is healthy.
func (b *Backend) SetRules(rules ...Rule) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rules = rules
}

// Totals returns the counts so far.
func (b *Backend) Totals() Totals {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.totals
}

// Deliveries returns the requests that the backend took, in order.
func (b *Backend) Deliveries() []Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.deliveries)
}

// receive judges one request, and returns nil if it is delivered.
func (b *Backend) receive(ctx context.Context, request Request, body []byte) *Refusal {
	parse := telemetry.Decode
	if b.config.Cheap {
		parse = telemetry.Scan
	}
	parsed, err := parse(request.Signal, body)
	if err != nil {
		return BadRequest.Saying(err.Error())
	}
	request.IDs, request.Body, request.Size, request.Time = parsed.IDs, body, len(body), time.Now()
	request.Connected, _ = ctx.Value(connectedKey{}).(time.Time)

	b.mu.Lock()
	b.totals.Received++
	rules := b.rules
	b.mu.Unlock()

	refusal := apply(ctx, rules, request)

	b.mu.Lock()
	defer b.mu.Unlock()
	if refusal != nil {
		b.totals.Refused++
		return refusal
	}
	b.totals.Delivered++
	b.totals.WireBytes += int64(request.WireBytes)
	if !b.config.Cheap {
		request.Body, request.Time = nil, time.Now()
		b.deliveries = append(b.deliveries, request)
	}
	if b.config.Ledger != nil {
		b.config.Ledger.Arrive(request.IDs)
	}
	return nil
}

type connectedKey struct{}

// markConnected is for a connection's context, from which those of its requests descend.
func markConnected(ctx context.Context) context.Context {
	return context.WithValue(ctx, connectedKey{}, time.Now())
}

var errUnknownSignal = errors.New("not an OTLP export request")

// signalAt finds the signal whose route is the given one.
func signalAt(route string, routeOf func(telemetry.Signal) string) (telemetry.Signal, error) {
	for _, signal := range telemetry.Signals {
		if routeOf(signal) == route {
			return signal, nil
		}
	}
	return "", errUnknownSignal
}
