package main

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/loopback"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// A floor that skipped the work would be too low. Only one that inflates to the end sees a wrong checksum.
func TestInflatesWholeRequests(t *testing.T) {
	whole, _ := telemetry.Generator{}.Source(telemetry.Logs).Compress("gzip")()
	damaged, _ := telemetry.Once(whole).Compress("gzip")()
	damaged.Compressed[len(damaged.Compressed)-8]++

	for _, protocol := range []backend.Protocol{backend.GRPC, backend.HTTP} {
		address, err := loopback.Reserve()
		require.NoError(t, err)
		t.Cleanup(address.Release)
		config := collector.Settings{"endpoint": strconv.Quote(address.String())}.Under("receivers::otlp::protocols::" + string(protocol))
		path := filepath.Join(t.TempDir(), "config.yaml")
		require.NoError(t, os.WriteFile(path, config.YAML(), 0o600))
		require.NoError(t, start(path))

		sender := load.Sender{Endpoint: protocol.Endpoint(address, false), Encoding: "gzip"}
		receipts, err := sender.Send(t.Context(), telemetry.Once(whole, damaged))
		require.NoError(t, err)
		assert.NoError(t, receipts[0].Err)
		assert.ErrorContains(t, receipts[1].Err, "checksum")
	}
}
