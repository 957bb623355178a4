package carrierrelayextension

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/extension/extensioncapabilities"
	"go.opentelemetry.io/collector/extension/extensionmiddleware"
	"go.opentelemetry.io/collector/extension/extensiontest"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/testdata"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/otelcarrier/carrier/internal/caller"
	"github.com/otelcarrier/carrier/internal/intake"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

var (
	logs        = testdata.GenerateLogs(3)
	encodedLogs = otlpwire.EncodeLogs(logs).Bytes
	gzippedLogs = otlpwire.Compression{Codec: otlpwire.Gzip}.Compress(otlpwire.Logs, encodedLogs)
)

type host map[component.ID]component.Component

func (h host) GetExtensions() map[component.ID]component.Component { return h }

// newRelay takes a relay as far as the Collector does before it starts the pipelines.
func newRelay(t *testing.T, config string, extensions host) (*relay, *observer.ObservedLogs) {
	t.Helper()
	factory := NewFactory()
	cfg, set := factory.CreateDefaultConfig(), extensiontest.NewNopSettings(factory.Type())
	require.NoError(t, parse(t, config).Unmarshal(cfg))
	core, logged := observer.New(zap.InfoLevel)
	set.Logger = zap.New(core)
	created, err := factory.Create(t.Context(), set, cfg)
	require.NoError(t, err)
	r := created.(*relay)
	require.NoError(t, r.Start(t.Context(), extensions))
	t.Cleanup(func() { assert.NoError(t, r.Shutdown(context.WithoutCancel(t.Context()))) })
	require.NoError(t, r.NotifyConfigSnapshot(t.Context(), extensioncapabilities.NewConfigSnapshot(confmap.New(), nil)))
	return r, logged
}

// rig is a relay for logs that is listening, and its clients.
type rig struct {
	*relay
	t                        *testing.T
	grpcAddress, httpAddress string
	grpc                     plogotlp.GRPCClient
	http                     *http.Client
}

// newRig gives both servers the keys, which end in a comma.
func newRig(t *testing.T, keys string, extensions host, put intake.Put) *rig {
	t.Helper()
	server := "{" + keys + " endpoint: '127.0.0.1:0'}"
	relay, logged := newRelay(t, "protocols: {grpc: "+server+", http: "+server+"}", extensions)
	relay.Attach(relay.cfg.Exporter, otlpwire.Logs, put)
	require.NoError(t, relay.Ready())
	address := func(protocol string) string {
		return logged.FilterMessage("Starting " + protocol + " server").All()[0].ContextMap()["endpoint"].(string)
	}
	r := &rig{relay: relay, t: t, grpcAddress: address("GRPC"), httpAddress: address("HTTP"), http: &http.Client{Transport: &http.Transport{}}}
	conn, err := grpc.NewClient("passthrough:///"+r.grpcAddress, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	r.grpc = plogotlp.NewGRPCClient(conn)
	t.Cleanup(func() {
		r.http.CloseIdleConnections()
		assert.NoError(t, conn.Close())
	})
	return r
}

func (r *rig) sendGRPC() error {
	_, err := r.grpc.Export(r.t.Context(), plogotlp.NewExportRequestFromLogs(logs), grpc.UseCompressor("gzip"))
	return err
}

func (r *rig) sendHTTP() error {
	request, _ := http.NewRequestWithContext(r.t.Context(), http.MethodPost, "http://"+r.httpAddress+"/v1/logs", bytes.NewReader(gzippedLogs))
	request.Header = http.Header{"Content-Type": {protobufType}, "Content-Encoding": {"gzip"}}
	response, err := r.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s", response.Status)
	}
	return nil
}

// stall sends the start of a large request and no more. It returns the answer, once there is one.
func (r *rig) stall(protocol string) (answer func() string) {
	var protocols http.Protocols
	protocols.SetHTTP1(protocol == "http")
	protocols.SetUnencryptedHTTP2(protocol == "grpc")
	transport := &http.Transport{Protocols: &protocols}
	silence, end := io.Pipe()
	start := binary.BigEndian.AppendUint32([]byte{0}, 2*mib) // gRPC's header
	url, contentType := "http://"+r.grpcAddress+"/"+services[otlpwire.Logs]+"/Export", "application/grpc"
	if protocol == "http" {
		url, contentType = "http://"+r.httpAddress+"/v1/logs", protobufType
		start = append(start, make([]byte, 8<<10)...) // more than the client buffers
	}
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, url, struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), silence), silence})
	require.NoError(r.t, err)
	request.ContentLength = 2 * mib
	request.Header.Set("Content-Type", contentType)
	answered := make(chan string, 1)
	go func() {
		response, err := transport.RoundTrip(request)
		if err != nil {
			answered <- err.Error()
			return
		}
		defer response.Body.Close()
		answered <- fmt.Sprint(response.StatusCode, response.Header["Grpc-Status"])
	}()
	r.t.Cleanup(func() {
		_ = end.Close()
		transport.CloseIdleConnections()
	})
	return func() string { return <-answered }
}

func (r *rig) awaitHolders(n int) {
	require.Eventually(r.t, func() bool {
		r.memory.mu.Lock()
		defer r.memory.mu.Unlock()
		return r.memory.holders.Len() == n
	}, time.Minute, time.Millisecond)
}

func TestConfig(t *testing.T) {
	for config, want := range map[string]string{
		"protocols: {grpc: }":                            "",
		"{exporter: carrier/relay, protocols: {http: }}": "",
		"exporter: carrier":                              "must have grpc, http or both",
		"{exporter: otlp_grpc, protocols: {grpc: }}":     "must name a carrier exporter",
		"protocols: {http: {logs_url_path: v1/traces}}":  "a valid URL path of its own",
		"protocols: {http: {logs_url_path: '/{logs'}}":   "a valid URL path of its own",
	} {
		cfg := createDefaultConfig()
		require.NoError(t, componenttest.CheckConfigStruct(cfg))
		require.NoError(t, parse(t, config).Unmarshal(cfg))
		if err := confmap.Validate(cfg); want == "" {
			assert.NoError(t, err, config)
		} else {
			assert.ErrorContains(t, err, want, config)
		}
	}
}

func TestStartFailsWithTheCause(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	r, _ := newRelay(t, fmt.Sprintf("protocols: {grpc: {endpoint: '127.0.0.1:0'}, http: {endpoint: '%s'}}", taken.Addr()), nil)
	put := func(context.Context, otlpwire.Request) error { return nil }

	r.Attach(component.MustNewIDWithName("carrier", "other"), otlpwire.Logs, put)
	assert.ErrorContains(t, r.Ready(), "no pipeline ends in carrier")
	r.Attach(r.cfg.Exporter, otlpwire.Logs, put)
	assert.ErrorContains(t, r.Ready(), "protocols::http: listen tcp "+taken.Addr().String())
	r.checked = false
	assert.ErrorContains(t, r.Ready(), "cannot tell whether it would skip a processor")
}

func TestTheQueueGetsTheClientsBytes(t *testing.T) {
	r := newRig(t, "", nil, func(ctx context.Context, request otlpwire.Request) error {
		assert.True(t, caller.FromNetwork(ctx))
		assert.Equal(t, encodedLogs, request.Bytes)
		assert.Equal(t, 3, request.Items)
		require.Equal(t, otlpwire.Gzip, request.Codec)
		raw, err := otlpwire.Decompress(request.Codec, request.Compressed, len(request.Bytes))
		assert.Equal(t, encodedLogs, raw)
		return err
	})
	assert.NoError(t, r.sendGRPC())
	assert.NoError(t, r.sendHTTP())
}

func TestARequestOfManyStepsArrivesWhole(t *testing.T) {
	large := testdata.GenerateLogs(1)
	large.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().At(0).Body().SetStr(strings.Repeat("0123456", firstStep))
	encoded := otlpwire.EncodeLogs(large).Bytes
	r := newRig(t, "", nil, func(_ context.Context, request otlpwire.Request) error {
		assert.Equal(t, sha256.Sum256(encoded), sha256.Sum256(request.Bytes))
		return nil
	})
	_, err := r.grpc.Export(t.Context(), plogotlp.NewExportRequestFromLogs(large))
	assert.NoError(t, err)
	response, err := r.http.Post("http://"+r.httpAddress+"/v1/logs", protobufType, bytes.NewReader(encoded))
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusOK, response.StatusCode)
}

// measurer is a middleware that notes the size of each request.
type measurer struct {
	component.StartFunc
	component.ShutdownFunc
	sizes chan int
}

func (m *measurer) GetGRPCServerOptions(context.Context) ([]grpc.ServerOption, error) {
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			m.sizes <- proto.Size(request.(proto.Message))
			return next(ctx, request)
		})}, nil
}

func (m *measurer) GetHTTPHandler(context.Context) (extensionmiddleware.WrapHTTPHandlerFunc, error) {
	return func(_ context.Context, next http.Handler) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			content, _ := io.ReadAll(r.Body)
			m.sizes <- len(content)
			r.Body = io.NopCloser(bytes.NewReader(content))
			next.ServeHTTP(w, r)
		}), nil
	}, nil
}

func TestAMiddlewareSeesTheDecompressedRequest(t *testing.T) {
	m := &measurer{sizes: make(chan int, 2)}
	r := newRig(t, "middlewares: [{id: measurer}],", host{component.MustNewID("measurer"): m}, func(_ context.Context, request otlpwire.Request) error {
		assert.Equal(t, encodedLogs, request.Bytes)
		m.sizes <- request.Items
		return nil
	})
	for _, send := range []func() error{r.sendGRPC, r.sendHTTP} {
		require.NoError(t, send())
		assert.Equal(t, []int{len(encodedLogs), 3}, []int{<-m.sizes, <-m.sizes})
	}
}

func TestStalledClientsGiveWay(t *testing.T) {
	t.Parallel()
	for protocol, want := range map[string]string{"grpc": "200 [14]", "http": "503 []"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "", nil, func(context.Context, otlpwire.Request) error { return nil })
			first := r.stall(protocol)
			r.awaitHolders(1)
			for range entryBytes/firstStep - 1 {
				r.stall(protocol)
			}
			r.awaitHolders(entryBytes / firstStep)
			assert.NoError(t, r.sendGRPC())
			assert.Equal(t, want, first())
		})
	}
}

func TestStalledLZ4ClientsHoldNoDecoder(t *testing.T) {
	const clients = 16
	const start = "\x04\x22\x4d\x18\x60\x70\x73" + "\x01\x00\x00\x80" + "x" // a frame of 4 MiB blocks, and a block of one byte
	r := newRig(t, "", nil, func(context.Context, otlpwire.Request) error { return nil })
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range clients {
		conn, err := net.Dial("tcp", r.httpAddress)
		require.NoError(t, err)
		defer conn.Close()
		_, err = fmt.Fprintf(conn, "POST /v1/logs HTTP/1.1\r\nHost: relay\r\nContent-Type: %s\r\nContent-Encoding: lz4\r\nContent-Length: 100\r\n\r\n%s", protobufType, start)
		require.NoError(t, err)
	}
	r.awaitHolders(clients)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(clients*mib))
}

func TestARequestThatWaitsForTheQueueGivesWay(t *testing.T) {
	t.Parallel()
	full := make(chan bool, 2)
	full <- true
	full <- false
	r := newRig(t, "", nil, func(ctx context.Context, _ otlpwire.Request) error {
		if <-full {
			<-ctx.Done()
		}
		return context.Cause(ctx)
	})
	require.True(t, r.memory.entry.TryAcquire(entryBytes-minBuffer))
	blocked := make(chan error)
	go func() { blocked <- r.sendGRPC() }()
	r.awaitHolders(1)
	assert.NoError(t, r.sendHTTP())
	assert.Equal(t, codes.Unavailable, status.Code(<-blocked))
}

func TestStopSeesRequestsThroughButNotAStalledClient(t *testing.T) {
	entered, proceed := make(chan struct{}), make(chan struct{})
	r := newRig(t, "", nil, func(ctx context.Context, _ otlpwire.Request) error {
		entered <- struct{}{}
		<-proceed
		return ctx.Err()
	})
	var sending, stopping sync.WaitGroup
	for _, send := range []func() error{r.sendGRPC, r.sendHTTP} {
		sending.Go(func() { assert.NoError(t, send()) })
		<-entered
	}
	r.stall("grpc")
	r.stall("http")
	r.awaitHolders(4)

	grace, end := context.WithCancel(t.Context())
	stopping.Go(func() { assert.NoError(t, r.Shutdown(grace)) })
	require.Eventually(t, func() bool {
		return !slices.ContainsFunc([]string{r.grpcAddress, r.httpAddress}, func(address string) bool {
			conn, err := net.Dial("tcp", address)
			return err == nil && conn.Close() == nil
		})
	}, time.Minute, time.Millisecond)
	close(proceed)
	sending.Wait()
	end()
	stopping.Wait()
	r.awaitHolders(0)
}

func TestStopDoesNotWaitLongForASilentConnection(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", nil, func(context.Context, otlpwire.Request) error { return nil })
	conn, err := net.Dial("tcp", r.grpcAddress)
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Read(make([]byte, 1)) // the server has begun its handshake
	require.NoError(t, err)

	defer time.AfterFunc(4*stopGrace, func() { _ = conn.Close() }).Stop()
	began := time.Now()
	require.NoError(t, r.NotReady())
	assert.Less(t, time.Since(began), 3*stopGrace)
}
