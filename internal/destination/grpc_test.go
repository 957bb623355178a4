package destination

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// grpcBackend takes any method, and remembers the last call.
type grpcBackend struct {
	*grpc.Server
	address string

	mu   sync.Mutex
	last grpcReceipt
}

type grpcReceipt struct {
	calls    int
	method   string
	encoding string
	wireSize int
	header   metadata.MD
	body     []byte
}

type grpcReply func(context.Context) ([]byte, error)

func accept(context.Context) ([]byte, error) { return nil, nil }

func refuse(err error) grpcReply { return func(context.Context) ([]byte, error) { return nil, err } }

const anyPort = "127.0.0.1:0"

func serveGRPC(t testing.TB, address string, reply grpcReply, options ...grpc.ServerOption) *grpcBackend {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	require.NoError(t, err)
	b := &grpcBackend{address: listener.Addr().String()}
	b.Server = grpc.NewServer(append(options, grpc.ForceServerCodecV2(bytesCodec{}), grpc.StatsHandler(b),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			var body []byte
			if err := stream.RecvMsg(&body); err != nil {
				return err
			}
			response, err := reply(stream.Context())
			if err != nil {
				return err
			}
			return stream.SendMsg(response)
		}))...)
	go func() { _ = b.Serve(listener) }()
	t.Cleanup(b.Stop)
	return b
}

func (b *grpcBackend) HandleRPC(_ context.Context, event stats.RPCStats) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *stats.InHeader:
		b.last = grpcReceipt{calls: b.last.calls + 1, method: e.FullMethod, encoding: e.Compression, header: e.Header}
	case *stats.InPayload:
		b.last.body, b.last.wireSize = *e.Payload.(*[]byte), e.CompressedLength
	}
}

func (*grpcBackend) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (*grpcBackend) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*grpcBackend) HandleConn(context.Context, stats.ConnStats)                       {}

func (b *grpcBackend) receipt() grpcReceipt {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.last
}

// config returns a config for the backend, with more keys and values in turn.
func (b *grpcBackend) config(more ...any) keys {
	return keys{"grpc": with(keys{"endpoint": b.address, "tls": keys{"insecure": true}}, more...)}
}

func with(base keys, more ...any) keys {
	for i := 0; i < len(more); i += 2 {
		base[more[i].(string)] = more[i+1]
	}
	return base
}

type bytesCodec struct{}

func (bytesCodec) Name() string { return "proto" }

func (bytesCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func (bytesCodec) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*[]byte) = data.Materialize()
	return nil
}

func withRetryInfo(t *testing.T, code codes.Code, delay time.Duration) *status.Status {
	st, err := status.New(code, "slow down").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(delay)})
	require.NoError(t, err)
	return st
}

func TestGRPCSendsEverySignalInEveryCompression(t *testing.T) {
	backend := serveGRPC(t, anyPort, accept)
	stock := grpc.NewServer()
	defer stock.Stop()
	ptraceotlp.RegisterGRPCServer(stock, &ptraceotlp.UnimplementedGRPCServer{})
	pmetricotlp.RegisterGRPCServer(stock, &pmetricotlp.UnimplementedGRPCServer{})
	plogotlp.RegisterGRPCServer(stock, &plogotlp.UnimplementedGRPCServer{})
	pprofileotlp.RegisterGRPCServer(stock, &pprofileotlp.UnimplementedGRPCServer{})

	for compression, encoding := range map[string]string{"gzip": "gzip", "ZSTD": "zstd", "snappy": "snappy", "none": ""} {
		d := start(t, backend.config("compression", compression), testHost{})
		for _, signal := range otlpwire.Signals {
			t.Run(compression+"/"+signal.String(), func(t *testing.T) {
				raw := bytes.Repeat(sample(signal), 300) // several chunks
				req := requestFor(d, signal, raw)
				require.Equal(t, reply.Outcome{}, d.Send(t.Context(), req))

				got := backend.receipt()
				assert.Equal(t, raw, got.body)
				assert.Equal(t, encoding, got.encoding)
				if compression != "snappy" {
					assert.Equal(t, len(req.Body), got.wireSize, "sent as stored")
				}
				service := strings.Split(got.method, "/")[1]
				assert.Contains(t, stock.GetServiceInfo(), service)
				assert.Contains(t, service, strings.TrimSuffix(signal.String(), "s"))
				assert.Equal(t, []string{"application/grpc"}, got.header.Get("content-type"))
				assert.Contains(t, got.header.Get("user-agent")[0], "Test/1.0 (")
				assert.Equal(t, signal == otlpwire.Profiles, len(got.header.Get(pprofileotlp.DevelopmentVersionHeader)) == 1)
			})
		}
	}
}

func TestGRPCVerdicts(t *testing.T) {
	for _, c := range []struct {
		status  *status.Status
		verdict reply.Verdict
		pause   time.Duration
	}{
		{status.New(codes.Unavailable, ""), reply.Unavailable, 0},
		{status.New(codes.Canceled, ""), reply.Unavailable, 0},
		{status.New(codes.DeadlineExceeded, "its own"), reply.Unavailable, 0},
		{status.New(codes.Aborted, ""), reply.Unavailable, 0},
		{status.New(codes.OutOfRange, ""), reply.Unavailable, 0},
		{status.New(codes.DataLoss, ""), reply.Unavailable, 0},
		{status.New(codes.Unauthenticated, ""), reply.Unavailable, 0},
		{status.New(codes.Unimplemented, ""), reply.Unavailable, 0},
		{status.New(codes.NotFound, ""), reply.Unavailable, 0},
		{status.New(codes.Unknown, "unexpected HTTP status code received from server: 302 (Found)"), reply.Unavailable, 0},
		{withRetryInfo(t, codes.Unavailable, 3*time.Second), reply.Unavailable, 3 * time.Second},
		{withRetryInfo(t, codes.ResourceExhausted, 0), reply.Unavailable, 0},
		{withRetryInfo(t, codes.ResourceExhausted, -time.Second), reply.Unavailable, 0},
		{withRetryInfo(t, codes.ResourceExhausted, 1000*time.Hour), reply.Unavailable, maxRetryAfter},
		{status.New(codes.ResourceExhausted, "quota"), reply.Unavailable, 0},
		{status.New(codes.ResourceExhausted, "Decompressed gRPC message exceeds maximum size 4194304"), reply.TooLarge, 0},
		{status.New(codes.ResourceExhausted, "SERVER: Received message larger than max (5000000 vs. 4194304)"), reply.TooLarge, 0},
		{status.New(codes.ResourceExhausted, "Received message exceeds the maximum configured message size."), reply.TooLarge, 0},
		{status.New(codes.OutOfRange, "Error, decoded message length too large: found 5000000 bytes"), reply.TooLarge, 0},
		{status.New(codes.Unknown, "unexpected HTTP status code received from server: 413"), reply.TooLarge, 0},
		{status.New(codes.InvalidArgument, "timestamp too large"), reply.Invalid, 0},
		{status.New(codes.Internal, ""), reply.Failed, 0},
		{status.New(codes.PermissionDenied, ""), reply.Failed, 0},
		{status.New(codes.FailedPrecondition, "TRACE_TOO_LARGE"), reply.Failed, 0},
		{status.New(99, ""), reply.Failed, 0},
	} {
		t.Run(c.status.String(), func(t *testing.T) {
			got := send(t, start(t, serveGRPC(t, anyPort, refuse(c.status.Err())).config(), testHost{}), nil)
			assert.Equal(t, c.verdict, got.Verdict)
			assert.Equal(t, c.pause, got.RetryAfter)
			assert.Contains(t, got.Reason, c.status.Message())
			assert.Contains(t, got.Reason, "gRPC ")
		})
	}
}

func TestGRPCServerSizeLimit(t *testing.T) {
	backend := serveGRPC(t, anyPort, accept, grpc.MaxRecvMsgSize(64<<10))
	for _, compression := range grpcCompressions {
		d := start(t, backend.config("compression", compression), testHost{})
		body := requestFor(d, otlpwire.Logs, bytes.Repeat(sample(otlpwire.Logs), 4000))
		got := d.Send(t.Context(), body)
		assert.Equal(t, reply.TooLarge, got.Verdict, "%s: %s", compression, got.Reason)
	}
}

func TestGRPCPartialSuccess(t *testing.T) {
	for response, want := range map[string]reply.Outcome{
		string(partialResponse(0, "")):        {},
		string(partialResponse(-1, "")):       {},
		string(partialResponse(3, "too old")): {Rejected: 3, Reason: "partial success, 3 rejected: too old"},
		string(partialResponse(0, "mind")):    {Reason: "delivered with a warning: mind"},
		"\xff":                                {Reason: "delivered with a warning: the reply is not an OTLP response"},
	} {
		backend := serveGRPC(t, anyPort, func(context.Context) ([]byte, error) { return []byte(response), nil })
		assert.Equal(t, want, send(t, start(t, backend.config(), testHost{}), nil))
	}
}

func TestGRPCTimeouts(t *testing.T) {
	var silent silence
	backend := serveGRPC(t, anyPort, func(ctx context.Context) ([]byte, error) {
		if id := metadata.ValueFromIncomingContext(ctx, attemptKey); id != nil {
			silent.heard.Store(id[0], true)
			<-ctx.Done()
		}
		return nil, ctx.Err()
	})
	d := start(t, backend.config("wait_for_ready", true), testHost{})
	require.Equal(t, reply.Outcome{}, send(t, d, nil))
	assert.Equal(t, reply.TimedOut, silent.outcome(t, func(limit time.Duration, headers map[string][]string) reply.Outcome {
		return sendWithin(t, d, limit, headers)
	}).Verdict)

	backend.Stop()
	awaitFailure(t, currentConn(d)) // until then a call can still open a stream
	got := sendWithin(t, d, 200*time.Millisecond, nil)
	assert.Equal(t, reply.Unreachable, got.Verdict, "waiting for a connection says nothing of the request's size")
}

func currentConn(d Destination) *grpc.ClientConn {
	return d.(*otlpDestination).current.otlpClient.(*grpcClient).conn
}

// awaitFailure waits until conn is in gRPC's backoff. Calls can fail a moment before it says so.
func awaitFailure(t *testing.T, conn *grpc.ClientConn) {
	require.Eventually(t, func() bool { return conn.GetState() == connectivity.TransientFailure }, patience, time.Millisecond)
}

func TestGRPCFirstSendAfterAnOutageArrives(t *testing.T) {
	for _, balancer := range []string{"round_robin", "pick_first"} {
		backend := serveGRPC(t, anyPort, accept)
		d := start(t, backend.config("balancer_name", balancer), testHost{})
		for range 3 {
			require.Equal(t, reply.Outcome{}, send(t, d, nil))
			backend.Stop()
			var senders sync.WaitGroup
			for range 8 {
				senders.Go(func() {
					for range 3 {
						assert.Contains(t, []reply.Verdict{reply.Unreachable, reply.Unavailable}, send(t, d, nil).Verdict)
					}
				})
			}
			senders.Wait()
			awaitFailure(t, currentConn(d))
			backend = serveGRPC(t, backend.address, accept)
		}
	}
}

func TestGRPCRedialSparesCallsInFlight(t *testing.T) {
	arrived, answer := make(chan struct{}), make(chan struct{})
	backend := serveGRPC(t, anyPort, func(context.Context) ([]byte, error) {
		close(arrived)
		<-answer
		return nil, nil
	})
	d := start(t, backend.config(), testHost{})
	first := make(chan reply.Outcome)
	go func() { first <- send(t, d, nil) }()
	<-arrived
	go backend.GracefulStop()

	old := currentConn(d)
	awaitFailure(t, old)
	assert.Equal(t, reply.Unreachable, send(t, d, nil).Verdict)
	close(answer)
	assert.Equal(t, reply.Outcome{}, <-first)
	assert.Eventually(t, func() bool { return old.GetState() == connectivity.Shutdown }, patience, time.Millisecond)
}

func TestGRPCBalancesOverAddresses(t *testing.T) {
	a, b := serveGRPC(t, anyPort, accept), serveGRPC(t, anyPort, accept)
	addresses := manual.NewBuilderWithScheme("pair")
	addresses.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: a.address}, {Addr: b.address}}})
	resolver.Register(addresses)

	d := start(t, a.config("endpoint", "pair:///backends:4317"), testHost{})
	assert.Eventually(t, func() bool {
		return send(t, d, nil).Verdict == reply.Delivered && a.receipt().calls > 0 && b.receipt().calls > 0
	}, patience, time.Millisecond)
}

func TestGRPCMutualTLS(t *testing.T) {
	server, client := mutualTLS(t)
	backend := serveGRPC(t, anyPort, accept, grpc.Creds(credentials.NewTLS(server)))
	assert.Equal(t, reply.Outcome{}, send(t, start(t, backend.config("tls", client), testHost{}), nil))
	assert.Equal(t, reply.Unreachable, send(t, start(t, backend.config("tls", keys{"ca_pem": client["ca_pem"]}), testHost{}), nil).Verdict)
}

func TestGRPCHeaders(t *testing.T) {
	backend := serveGRPC(t, anyPort, accept)
	d := start(t, backend.config("headers", keys{"Region": "configured"}, "user_agent", "mine"), testHost{})
	long := strings.Repeat("t", 4096)
	require.Equal(t, reply.Outcome{}, send(t, d, map[string][]string{
		"tenant": {"a", long}, "region": {"lane"}, "odd": {"é\r\nx: y"}, "raw-bin": {"\n\xff"}, "grpc-timeout": {"1n"},
	}))
	header := backend.receipt().header
	assert.Equal(t, []string{"a", long}, header["tenant"])
	assert.Equal(t, []string{"configured"}, header["region"])
	assert.Equal(t, []string{"UTF-8''%C3%A9%0D%0Ax%3A%20y"}, header["odd"])
	assert.Equal(t, []string{"\n\xff"}, header["raw-bin"])
	assert.Contains(t, header["user-agent"][0], "mine")
}

func TestGRPCAuth(t *testing.T) {
	backend := serveGRPC(t, anyPort, refuse(status.Error(codes.Unauthenticated, "unknown key "+authToken)))
	config := backend.config("auth", keys{"authenticator": "auth"})

	got := send(t, start(t, config, testHost{auth: testAuth{}}), map[string][]string{"tenant": {"a"}, "one": {"1"}, "two": {"1", "2"}})
	assert.Equal(t, reply.Outcome{Verdict: reply.Unavailable, Reason: "gRPC UNAUTHENTICATED: unknown key [REDACTED]", Status: 401}, got)
	assert.Equal(t, "unauthenticated", got.Kind().String())
	header := backend.receipt().header
	assert.Equal(t, []string{authToken}, header["x-token"])
	assert.Equal(t, []string{"org-a"}, header["tenant"], "once, and the extension's")
	assert.Equal(t, []string{"1"}, header["one"])
	assert.Equal(t, []string{"1", "2"}, header["two"])

	broken := testAuth{err: status.Error(codes.Internal, "no token")}
	assert.Equal(t, reply.Outcome{Verdict: reply.Unreachable, Reason: "not sent: no token"}, send(t, start(t, config, testHost{auth: broken}), nil))

	_, err := tryStart(t, config, testSettings(), testHost{})
	assert.ErrorContains(t, err, "grpc::auth")
}

// BenchmarkGRPCSend includes the backend, which does not decompress.
func BenchmarkGRPCSend(b *testing.B) {
	backend := serveGRPC(b, anyPort, accept, grpc.RPCDecompressor(ignoreGzip{})) //nolint:staticcheck // The only way to do so per server.
	d := start(b, backend.config(), testHost{})
	for _, size := range []int{16 << 10, 128 << 10, 1 << 20} {
		req := Request{Signal: otlpwire.Logs, Body: make([]byte, size)}
		_, _ = rand.Read(req.Body)
		b.Run(fmt.Sprintf("%dKiB", size>>10), func(b *testing.B) {
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				if got := d.Send(b.Context(), req); got.Verdict != reply.Delivered {
					b.Fatal(got.Reason)
				}
			}
		})
	}
}

type ignoreGzip struct{}

func (ignoreGzip) Type() string { return "gzip" }

func (ignoreGzip) Do(r io.Reader) ([]byte, error) {
	_, err := io.Copy(io.Discard, r)
	return nil, err
}
