package caller

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"google.golang.org/grpc/peer"
)

func TestFromNetwork(t *testing.T) {
	requests := make(chan context.Context, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { requests <- r.Context() }))
	defer server.Close()
	response, err := server.Client().Get(server.URL)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())

	assert.True(t, FromNetwork(<-requests), "HTTP")
	assert.True(t, FromNetwork(peer.NewContext(t.Context(), &peer.Peer{})), "gRPC")
	assert.False(t, FromNetwork(t.Context()), "file_log")
	assert.False(t, FromNetwork(client.NewContext(t.Context(), client.Info{Addr: &net.TCPAddr{}})), "tcp_log with an authenticator")
}
