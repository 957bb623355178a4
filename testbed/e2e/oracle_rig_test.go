package e2e

import (
	stdbytes "bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/internal/inflate"
	"github.com/otelcarrier/carrier/testbed/internal/rawgrpc"
	"github.com/otelcarrier/carrier/testbed/loopback"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

const (
	profiles     = telemetry.Signal("profiles")
	profilesPath = "/v1development/profiles"
	protobufType = "application/x-protobuf"
)

// probe is one request, which need not be valid. Its body is already in its encoding.
type probe struct {
	signal   telemetry.Signal
	body     []byte
	encoding string
	headers  map[string]string
	// Only for HTTP. The defaults are POST, the signal's path and protobuf.
	method, path, contentType string
	chunked                   bool
}

// answer is all that a client can act on. The text of an error is left out.
type answer struct {
	httpStatus int
	header     http.Header
	code       int32 // gRPC's, which HTTP has in its body
	body       string
}

func (a answer) ok() bool { return a.code == 0 && (a.httpStatus == 0 || a.httpStatus == http.StatusOK) }

// twins are two collectors whose configs differ only in that one has the relay in place of the stock receiver.
type twins struct {
	t            *testing.T
	stock, relay *twin
}

type twinSetup struct {
	grpc, http, carrier, extra settings
	signals                    []telemetry.Signal // the default is all four
	tls                        *tls.Config        // the clients'
}

type twin struct {
	*collector.Collector
	t     *testing.T
	url   string
	http  *http.Client
	tls   *tls.Config
	conns map[string]*grpc.ClientConn // by encoding
	sink  *httptest.Server

	mu      sync.Mutex
	arrived map[string]int // each item with its tenant, and how often
}

func newTwins(t *testing.T, s twinSetup) twins {
	t.Helper()
	return twins{t, newTwin(t, s, false), newTwin(t, s, true)}
}

func newTwin(t *testing.T, s twinSetup, relay bool) *twin {
	t.Helper()
	address, err := loopback.Reserve()
	require.NoError(t, err)
	t.Cleanup(address.Release)
	w := &twin{
		t: t, url: backend.HTTP.Endpoint(address, s.tls != nil), tls: s.tls, conns: map[string]*grpc.ClientConn{}, arrived: map[string]int{},
		http: &http.Client{Transport: &http.Transport{TLSClientConfig: s.tls.Clone(), ForceAttemptHTTP2: true}},
	}
	t.Cleanup(w.http.CloseIdleConnections)
	w.sink = httptest.NewServer(http.HandlerFunc(w.arrive))
	t.Cleanup(w.sink.Close)

	component := map[bool]string{false: "receivers::otlp", true: "extensions::carrier_relay"}[relay]
	if s.signals == nil {
		s.signals = append(slices.Clone(telemetry.Signals), profiles)
	}
	w.Collector = newCollector(t, collector.Config{
		Binary: *binary, Flags: []string{"--feature-gates", "service.profilesSupport"}, Relay: relay, Signals: s.signals,
		ReceiverSettings: settings{"max_recv_msg_size_mib": "0"}.With(s.grpc),
		Exporter:         "carrier",
		ExporterSettings: settings{
			"http::endpoint": strconv.Quote(w.sink.URL), "queue::directory": strconv.Quote(t.TempDir()), "batch::flush_timeout": "10ms",
		}.With(s.carrier),
		Extra: s.http.With(settings{"endpoint": strconv.Quote(address.String())}).Under(component + "::protocols::http").With(s.extra),
	})
	require.NoError(t, w.Start(t.Context()))
	return w
}

// arrive is the backend.
func (w *twin) arrive(_ http.ResponseWriter, r *http.Request) {
	plain, err := inflate.Reader(r.Header.Get("Content-Encoding"), r.Body)
	assert.NoError(w.t, err)
	body, err := io.ReadAll(plain)
	assert.NoError(w.t, err)
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.URL.Path == profilesPath {
		w.arrived[fmt.Sprintf("%s %x", r.Header.Get(tenantKey), body)]++
		return
	}
	request, err := telemetry.Decode(telemetry.Signal(strings.TrimPrefix(r.URL.Path, "/v1/")), body)
	assert.NoError(w.t, err)
	for _, id := range request.IDs {
		w.arrived[fmt.Sprint(r.Header.Get(tenantKey), " ", request.Signal, " ", id)]++
	}
}

func (w *twin) ask(protocol backend.Protocol, p probe) answer {
	w.t.Helper()
	if protocol == backend.HTTP {
		return w.askHTTP(p)
	}
	if w.conns[p.encoding] == nil {
		options := []grpc.DialOption{grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials())}
		if w.tls != nil {
			options[1] = grpc.WithTransportCredentials(credentials.NewTLS(w.tls))
		}
		if p.encoding != "" {
			options = append(options, rawgrpc.Labelled(p.encoding), grpc.WithDecompressor(ignoring(p.encoding))) //nolint:staticcheck // as in Labelled
		}
		conn, err := grpc.NewClient("passthrough:///"+w.Endpoint(), options...)
		require.NoError(w.t, err)
		w.t.Cleanup(func() { _ = conn.Close() })
		w.conns[p.encoding] = conn
	}
	method := p.signal.GRPCMethod()
	if p.signal == profiles {
		method = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"
	}
	ctx := metadata.NewOutgoingContext(w.t.Context(), metadata.New(p.headers))
	s := status.Convert(w.conns[p.encoding].Invoke(ctx, method, p.body, new([]byte), grpc.ForceCodec(rawgrpc.Codec{})))
	return answer{code: int32(s.Code()), body: fmt.Sprint(s.Details())}
}

// ignoring lets a client take a response in any one encoding, which the stock receiver copies from the request.
type ignoring string

func (i ignoring) Type() string               { return string(i) }
func (ignoring) Do(io.Reader) ([]byte, error) { return nil, nil }

func (w *twin) askHTTP(p probe) answer {
	w.t.Helper()
	if p.signal == profiles {
		p.path = cmp.Or(p.path, profilesPath)
	}
	request, err := http.NewRequestWithContext(w.t.Context(),
		cmp.Or(p.method, http.MethodPost), w.url+cmp.Or(p.path, p.signal.HTTPPath()), stdbytes.NewReader(p.body))
	require.NoError(w.t, err)
	if p.chunked {
		request.ContentLength = -1
	}
	request.Header.Set("Content-Type", cmp.Or(p.contentType, protobufType))
	if p.encoding != "" {
		request.Header.Set("Content-Encoding", p.encoding)
	}
	for key, value := range p.headers {
		request.Header.Set(key, value)
	}
	response, err := w.http.Do(request)
	require.NoError(w.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(w.t, err)

	a := answer{httpStatus: response.StatusCode, header: response.Header, body: string(body)}
	a.header.Del("Date")
	a.header.Del("Content-Length")
	unmarshal := map[string]func([]byte, proto.Message) error{protobufType: proto.Unmarshal, "application/json": protojson.Unmarshal}
	if unmarshal := unmarshal[a.header.Get("Content-Type")]; unmarshal != nil && a.httpStatus != http.StatusOK {
		var s rpcstatus.Status
		require.NoError(w.t, unmarshal(body, &s))
		require.NotEmpty(w.t, s.GetMessage())
		a.code, a.body = s.GetCode(), fmt.Sprint(s.GetDetails())
	}
	return a
}

// ask requires the same answer from both, and returns it.
func (ws twins) ask(what string, protocol backend.Protocol, p probe) answer {
	ws.t.Helper()
	want := ws.stock.ask(protocol, p)
	assert.Equal(ws.t, want, ws.relay.ask(protocol, p), "%s, over %s: %s %.200x", what, protocol, p.signal, p.body)
	return want
}

// askBoth asks over each protocol, and requires that the stock receiver's verdict is the expected one.
func (ws twins) askBoth(what string, accepted bool, p probe) {
	ws.t.Helper()
	for _, protocol := range []backend.Protocol{backend.GRPC, backend.HTTP} {
		a := ws.ask(what, protocol, p)
		assert.Equal(ws.t, accepted, a.ok(), "%s, over %s: %+v", what, protocol, a)
	}
}

// counts returns each series of otelcol_receiver_*, less the label that names the component.
func (w *twin) counts() map[string]float64 {
	scrape, err := w.Scrape(w.t.Context())
	require.NoError(w.t, err)
	counts := map[string]float64{}
	for name, family := range scrape {
		for _, series := range family.GetMetric() {
			key := name
			for _, label := range series.GetLabel() {
				if label.GetName() != "receiver" {
					key += " " + label.GetName() + "=" + label.GetValue()
				}
			}
			if strings.HasPrefix(name, "otelcol_receiver_") {
				counts[key] = series.GetCounter().GetValue()
			}
		}
	}
	return counts
}

func (ws twins) requireSameCounts() {
	ws.t.Helper()
	require.NotEmpty(ws.t, ws.stock.counts())
	require.Equal(ws.t, ws.stock.counts(), ws.relay.counts())
}

// finish requires the same counts, and the same data at the backends.
func (ws twins) finish() {
	ws.t.Helper()
	ws.requireSameCounts()
	for _, w := range []*twin{ws.stock, ws.relay} {
		require.Eventually(ws.t, func() bool {
			scrape, err := w.Scrape(ws.t.Context())
			return err == nil && scrape.Sum(metricPrefix+"queued_items") == 0
		}, patience, 10*time.Millisecond)
		w.sink.Close()
	}
	require.NotEmpty(ws.t, ws.stock.arrived)
	require.Len(ws.t, ws.relay.arrived, len(ws.stock.arrived))
	for item, times := range ws.stock.arrived {
		require.Equal(ws.t, times, ws.relay.arrived[item], item)
	}
}
