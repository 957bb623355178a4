//go:build unix

package carrierexporter

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// A scraper's Shutdown waits for its call to return, never ends that call's context, and comes before the exporter's.
func TestAScraperWaitsForRoomUntilASignal(t *testing.T) {
	cfg := newBackend(t, down).config(t, "", "queue: {durability: memory, ring_size: 256KiB, block_timeout: 10ms}")
	in := startAll(t, settings(""), cfg, otlpwire.Metrics)[0]
	failed := make(chan error, 1)
	go func() {
		for {
			if _, err := send(context.WithoutCancel(t.Context()), in, 10); err != nil {
				failed <- err
				return
			}
		}
	}()
	var accepted int64
	var since time.Time
	eventually(t, "a wait far beyond block_timeout", func() bool {
		if now := in.engine.Load().Stats().Signals[otlpwire.Metrics].Accepted; now != accepted {
			accepted, since = now, time.Now()
		}
		return accepted > 0 && time.Since(since) > 30*cfg.Queue.BlockTimeout
	})
	require.Empty(t, failed)

	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	eventually(t, "the call returns", func() bool { return len(failed) > 0 })
}
