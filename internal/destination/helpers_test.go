package destination

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/pdata/testdata"
	"go.uber.org/goleak"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds a wait that should be brief. Only a failing test uses it up.
const patience = time.Minute

type keys = map[string]any

// testHost has the extension "auth", if set, and some exporter factories.
type testHost struct {
	auth      component.Component
	factories []exporter.Factory
}

func (h testHost) GetExtensions() map[component.ID]component.Component {
	if h.auth == nil {
		return nil
	}
	return map[component.ID]component.Component{component.MustNewID("auth"): h.auth}
}

func (h testHost) GetFactory(_ component.Kind, kind component.Type) component.Factory {
	for _, factory := range h.factories {
		if factory.Type() == kind {
			return factory
		}
	}
	return nil
}

func parseConfig(raw keys) (Config, error) {
	cfg := NewDefaultConfig()
	err := confmap.NewFromStringMap(raw).Unmarshal(&cfg)
	return cfg, err
}

func testSettings() Settings {
	set := Settings{Settings: exportertest.NewNopSettings(component.MustNewType("carrier")), Signals: otlpwire.Signals[:]}
	set.BuildInfo = component.BuildInfo{Description: "Test", Version: "1.0"}
	return set
}

// tryStart goes from a config as users write it to a running destination.
func tryStart(t testing.TB, raw keys, set Settings, host component.Host) (Destination, error) {
	cfg, err := parseConfig(raw)
	if err != nil {
		return nil, err
	}
	d, err := New(cfg, set)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { assert.NoError(t, d.Shutdown(context.Background())) })
	return d, d.Start(t.Context(), host)
}

func start(t testing.TB, raw keys, host testHost) Destination {
	d, err := tryStart(t, raw, testSettings(), host)
	require.NoError(t, err)
	return d
}

// sample returns an uncompressed request.
func sample(signal otlpwire.Signal) []byte {
	switch signal {
	case otlpwire.Traces:
		return otlpwire.EncodeTraces(testdata.GenerateTraces(5)).Bytes
	case otlpwire.Metrics:
		return otlpwire.EncodeMetrics(testdata.GenerateMetrics(7)).Bytes
	case otlpwire.Logs:
		return otlpwire.EncodeLogs(testdata.GenerateLogs(5)).Bytes
	default:
		request, err := otlpwire.EncodeProfiles(testdata.GenerateProfiles(2))
		if err != nil {
			panic(err)
		}
		return request.Bytes
	}
}

func requestFor(d Destination, signal otlpwire.Signal, raw []byte) Request {
	wire, _ := d.Compression()
	return Request{Signal: signal, Body: wire.Compress(otlpwire.Logs, raw)} // as logs, whose bytes stay in order
}

func send(t *testing.T, d Destination, metadata map[string][]string) reply.Outcome {
	req := requestFor(d, otlpwire.Traces, sample(otlpwire.Traces))
	req.Metadata = metadata
	return d.Send(t.Context(), req)
}

func sendWithin(t *testing.T, d Destination, limit time.Duration, metadata map[string][]string) reply.Outcome {
	req := requestFor(d, otlpwire.Traces, sample(otlpwire.Traces))
	req.Metadata = metadata
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	return d.Send(ctx, req)
}

const attemptKey = "attempt"

// silence is for a backend that never answers, which stores each request's attemptKey in heard.
type silence struct {
	heard    sync.Map
	attempts int
}

// outcome returns what became of a request that reached the backend. On a busy machine a short limit can run out
// before the request has left, which is not a timeout, so the limit doubles until one gets there.
func (s *silence) outcome(t *testing.T, attempt func(limit time.Duration, metadata map[string][]string) reply.Outcome) reply.Outcome {
	for limit := 100 * time.Millisecond; limit < patience; limit *= 2 {
		s.attempts++
		id := strconv.Itoa(s.attempts)
		got := attempt(limit, map[string][]string{attemptKey: {id}})
		if _, heard := s.heard.Load(id); heard {
			return got
		}
	}
	require.FailNow(t, "no request reached the backend")
	return reply.Outcome{}
}

func partialResponse(rejected int64, message string) []byte {
	partial := protowire.AppendVarint([]byte{1 << 3}, uint64(rejected))
	partial = protowire.AppendString(append(partial, 2<<3|2), message)
	return protowire.AppendBytes([]byte{1<<3 | 2}, partial)
}

// mutualTLS returns a server's config that demands a client certificate, and a client's tls keys for it.
func mutualTLS(t *testing.T) (*tls.Config, keys) {
	source := httptest.NewTLSServer(nil)
	source.Close()
	cert := source.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	require.NoError(t, err)
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}))
	keyPEM := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	return &tls.Config{Certificates: []tls.Certificate{cert}, ClientAuth: tls.RequireAnyClientCert},
		keys{"ca_pem": certPEM, "cert_pem": certPEM, "key_pem": keyPEM}
}

const authToken = "token-of-the-extension"

// testAuth sets a token, and a tenant header made from the client metadata.
type testAuth struct {
	component.StartFunc
	component.ShutdownFunc
	err  error
	next http.RoundTripper
}

func (a testAuth) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	headers := map[string]string{"X-Token": authToken}
	for _, tenant := range client.FromContext(ctx).Metadata.Get("tenant") {
		headers["Tenant"] = "org-" + tenant
	}
	return headers, a.err
}

func (testAuth) RequireTransportSecurity() bool { return false }

func (a testAuth) PerRPCCredentials() (credentials.PerRPCCredentials, error) { return a, nil }

func (a testAuth) RoundTripper(next http.RoundTripper) (http.RoundTripper, error) {
	a.next = next
	return a, nil
}

func (a testAuth) RoundTrip(req *http.Request) (*http.Response, error) {
	headers, err := a.GetRequestMetadata(req.Context())
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	for key, value := range headers {
		req.Header.Set(key, value)
	}
	return a.next.RoundTrip(req)
}
