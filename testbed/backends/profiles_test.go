package backends

import (
	"context"
	"fmt"
	"maps"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	pdatatest "go.opentelemetry.io/collector/pdata/testdata"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// profiles is sender, sink and ledger for the signal that the testbed's library does not know.
type profiles struct {
	pprofileotlp.UnimplementedGRPCServer
	t       *testing.T
	address string
	sent    items

	mu      sync.Mutex
	arrived items
}

func newProfiles(t *testing.T) *profiles {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &profiles{t: t, address: listener.Addr().String(), sent: items{}, arrived: items{}}
	server := grpc.NewServer()
	pprofileotlp.RegisterGRPCServer(server, p)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return p
}

func (p *profiles) send(endpoint string, requests int) {
	p.t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(p.t, err)
	defer conn.Close()
	for range requests {
		data := pdatatest.GenerateProfiles(3)
		data.Dictionary().StringTable().Append(fmt.Sprint("request ", len(p.sent)))
		require.NoError(p.t, addProfiles(p.sent, data))
		_, err := pprofileotlp.NewGRPCClient(conn).Export(p.t.Context(), pprofileotlp.NewExportRequestFromProfiles(data))
		require.NoError(p.t, err)
	}
}

func (p *profiles) Export(_ context.Context, request pprofileotlp.ExportRequest) (pprofileotlp.ExportResponse, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return pprofileotlp.NewExportResponse(), addProfiles(p.arrived, request.Profiles())
}

// addProfiles adds a whole request: profiles are never merged or split.
func addProfiles(requests items, data pprofile.Profiles) error {
	text, err := new(pprofile.JSONMarshaler).MarshalProfiles(data)
	requests[string(text)] = true
	return err
}

func (p *profiles) requireAllArrived() {
	p.t.Helper()
	p.mu.Lock()
	arrived := maps.Clone(p.arrived)
	p.mu.Unlock()
	requireSame(p.t, p.sent, arrived)
}
