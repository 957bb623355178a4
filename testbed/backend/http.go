package backend

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/otelcarrier/carrier/testbed/internal/inflate"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

func (b *Backend) serveHTTP(listener net.Listener) (stop func()) {
	server := &http.Server{
		Handler: http.HandlerFunc(b.handleHTTP), ReadHeaderTimeout: time.Minute,
		ErrorLog:    log.New(io.Discard, "", 0), // a client that distrusts the backend fails handshakes without end
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context { return markConnected(ctx) },
	}
	if b.config.TLS != nil {
		listener = tls.NewListener(listener, b.config.TLS)
	}
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }
}

func (b *Backend) handleHTTP(w http.ResponseWriter, r *http.Request) {
	signal, err := signalAt(r.URL.Path, telemetry.Signal.HTTPPath)
	if err != nil || r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/x-protobuf")
	request := Request{Signal: signal, Header: r.Header, Encoding: r.Header.Get("Content-Encoding")}
	body, err := b.readBody(r.Body, &request)

	var refusal *Refusal
	switch {
	case max(request.WireBytes, len(body)) > b.config.MaxRequestSize:
		refusal = &TooLarge
	case err != nil:
		refusal = BadRequest.Saying(err.Error())
	default:
		refusal = b.receive(r.Context(), request, body)
	}
	if refusal == nil {
		return
	}
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refusal.RetryAfter.Seconds()))))
	}
	w.WriteHeader(refusal.Status)
	reply, _ := proto.Marshal(refusal.grpcStatus().Proto())
	_, _ = w.Write(reply)
}

// readBody reads and decompresses at most one byte more than the limit, and sets request.WireBytes.
func (b *Backend) readBody(from io.Reader, request *Request) ([]byte, error) {
	limit := int64(b.config.MaxRequestSize) + 1
	wire, err := io.ReadAll(io.LimitReader(from, limit))
	request.WireBytes = len(wire)
	if err != nil || request.Encoding == "" {
		return wire, err
	}
	plain, err := inflate.Reader(request.Encoding, bytes.NewReader(wire))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(plain, limit))
}
