package e2e

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// lines is both ends of a log agent: the files that it tails, and a backend that counts the copies of each line.
// The backend refuses everything until up is set.
type lines struct {
	plogotlp.UnimplementedGRPCServer
	t        *testing.T
	dir      string
	endpoint string
	written  int
	up       atomic.Bool

	mu     sync.Mutex
	copies map[string]int // by a line's number
}

func newLines(t *testing.T) *lines {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &lines{t: t, dir: t.TempDir(), endpoint: listener.Addr().String(), copies: map[string]int{}}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(int(64 * miB)))
	plogotlp.RegisterGRPCServer(server, l)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return l
}

func (l *lines) Export(_ context.Context, request plogotlp.ExportRequest) (plogotlp.ExportResponse, error) {
	if !l.up.Load() {
		return plogotlp.NewExportResponse(), status.Error(codes.Unavailable, "down")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, resource := range request.Logs().ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				number, _, _ := strings.Cut(record.Body().Str(), " ")
				l.copies[strings.Clone(number)]++
			}
		}
	}
	return plogotlp.NewExportResponse(), nil
}

// write appends numbered lines that hardly compress to NAME.log.
func (l *lines) write(name string, count int) {
	l.t.Helper()
	var text []byte
	noise := make([]byte, kiB)
	for range count {
		_, _ = rand.Read(noise)
		text = fmt.Appendf(text, "%d %s\n", l.written, base64.StdEncoding.EncodeToString(noise))
		l.written++
	}
	file, err := os.OpenFile(filepath.Join(l.dir, name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(l.t, err)
	defer file.Close()
	_, err = file.Write(text)
	require.NoError(l.t, err)
}

func (l *lines) arrived(number int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.copies[fmt.Sprint(number)] > 0
}

func (l *lines) count() (missing, repeated int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, copies := range l.copies {
		repeated += copies - 1
	}
	return l.written - len(l.copies), repeated
}

func (l *lines) await(what string, condition func() bool) {
	l.t.Helper()
	deadline := time.Now().Add(patience)
	for poll := time.Tick(20 * time.Millisecond); !condition(); <-poll {
		require.False(l.t, time.Now().After(deadline), "gave up waiting until %s", what)
	}
}
