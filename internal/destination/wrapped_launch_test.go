package destination

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// startNeedy starts an exporter that calls connect in its Start. alive counts those created and not shut down.
func startNeedy(t *testing.T, connect func(context.Context) error) (d Destination, alive *atomic.Int32, err error) {
	alive = new(atomic.Int32)
	create := func(ctx context.Context, set exporter.Settings, config component.Config) (exporter.Traces, error) {
		alive.Add(1)
		return exporterhelper.NewTraces(ctx, set, config, func(context.Context, ptrace.Traces) error { return nil },
			exporterhelper.WithStart(func(ctx context.Context, _ component.Host) error { return connect(ctx) }),
			exporterhelper.WithShutdown(func(context.Context) error { alive.Add(-1); return nil }))
	}
	factory := exporter.NewFactory(component.MustNewType("needy"), func() component.Config { return &struct{}{} },
		exporter.WithTraces(create, component.StabilityLevelAlpha))
	set := testSettings()
	set.Signals = []otlpwire.Signal{otlpwire.Traces}
	d, err = tryStart(t, wrap("needy", nil), set, testHost{factories: []exporter.Factory{factory}})
	return d, alive, err
}

func TestWrappedStartsOnceItsBackendIsUp(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", anyPort)
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	address := listener.Addr().String()
	d, alive, err := startNeedy(t, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return errors.New("create database: " + err.Error())
		}
		return conn.Close()
	})
	require.NoError(t, err)
	got := send(t, d, nil)
	assert.Equal(t, reply.Unreachable, got.Verdict)
	assert.Contains(t, got.Reason, "create database")

	serveGRPC(t, address, accept)
	for range 2 {
		assert.Equal(t, reply.Outcome{}, send(t, d, nil))
	}
	assert.EqualValues(t, 1, alive.Load())
	require.NoError(t, d.Shutdown(t.Context()))
	assert.Zero(t, alive.Load())
}

func TestOnlyAWrongConfigFailsTheStart(t *testing.T) {
	_, missingFile := os.ReadFile("absent.pem")
	for cause, starts := range map[error]bool{
		&net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Name: "db", Err: "no such host"}}:  true,
		status.Error(codes.Unavailable, "down"):                                                    true,
		fmt.Errorf("handshake: %w", io.EOF):                                                        true,
		context.DeadlineExceeded:                                                                   true,
		&net.OpError{Op: "dial", Net: "tcp", Err: &net.AddrError{Addr: "db", Err: "missing port"}}: false,
		&net.OpError{Op: "listen", Net: "tcp", Addr: &net.TCPAddr{}, Err: errors.New("in use")}:    false,
		errors.New("server hello: [HTTP 503] no healthy upstream"):                                 true,
		errors.New("server hello: [HTTP 403] wrong password"):                                      false,
		missingFile: false,
	} {
		_, alive, err := startNeedy(t, func(context.Context) error { return cause })
		assert.Equal(t, starts, err == nil, "%v", cause)
		assert.Zero(t, alive.Load())
	}
}

func TestWrappedStartThatHangs(t *testing.T) {
	for _, stopFirst := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			up := make(chan struct{})
			d, alive, err := startNeedy(t, func(context.Context) error { <-up; return nil })
			require.NoError(t, err)
			assert.Equal(t, reply.Unreachable, sendWithin(t, d, time.Second, nil).Verdict)
			if stopFirst {
				require.NoError(t, d.Shutdown(t.Context()))
				close(up)
				synctest.Wait()
				assert.Zero(t, alive.Load())
			} else {
				close(up)
				assert.Equal(t, reply.Outcome{}, send(t, d, nil))
				assert.EqualValues(t, 1, alive.Load())
			}
		})
	}
}
