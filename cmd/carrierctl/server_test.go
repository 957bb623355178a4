package main

import (
	"compress/gzip"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// server is an OTLP backend on loopback.
type server struct {
	plogotlp.UnimplementedGRPCServer
	url string

	mu       sync.Mutex
	requests int
	ids      []int
	byTenant map[string][]int
	header   http.Header
}

// newServer takes every request that reply, which may be nil, answers with 200.
func newServer(t *testing.T, reply func(tenant string, ids []int) int) *server {
	s := &server{byTenant: map[string][]int{}}
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		unzipped, err := gzip.NewReader(r.Body)
		if !assert.NoError(t, err) {
			return
		}
		body, err := io.ReadAll(unzipped)
		assert.NoError(t, err)
		tenant, ids, code := r.Header.Get(tenantKey), idsIn(string(body)), http.StatusOK
		if reply != nil {
			code = reply(tenant, ids)
		}
		s.mu.Lock()
		s.requests, s.header = s.requests+1, r.Header
		s.mu.Unlock()
		if code != http.StatusOK {
			http.Error(w, "no \x1b[31mthanks", code)
			return
		}
		s.take(tenant, ids)
	}))
	t.Cleanup(listener.Close)
	s.url = listener.URL
	return s
}

func (s *server) take(tenant string, ids []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ids, s.byTenant[tenant] = append(s.ids, ids...), append(s.byTenant[tenant], ids...)
}

// taken returns the ids, sorted, with their repeats.
func (s *server) taken() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(slices.Values(s.ids))
}

func (s *server) Export(ctx context.Context, req plogotlp.ExportRequest) (plogotlp.ExportResponse, error) {
	body, err := req.MarshalProto()
	s.take(metadata.ValueFromIncomingContext(ctx, tenantKey)[0], idsIn(string(body)))
	return plogotlp.NewExportResponse(), err
}

// serveGRPC also takes logs over gRPC, at the address that it returns.
func (s *server) serveGRPC(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	g := grpc.NewServer()
	plogotlp.RegisterGRPCServer(g, s)
	go func() { _ = g.Serve(listener) }()
	t.Cleanup(g.Stop)
	return listener.Addr().String()
}

// config writes a config whose one exporter sends here, with any further keys.
func (s *server) config(t *testing.T, keys string) string {
	return writeConfig(t, `
receivers: {something_unknown: {}}
exporters:
  debug:
  carrier:
    http: {endpoint: "`+s.url+`"}
    retry_on_failure: {initial_interval: 1ms, max_interval: 5ms}
    `+keys)
}

func writeConfig(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "collector,1.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
