//go:build unix

package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/ledger"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

const (
	deployDir  = "../../deploy"
	binary     = "../../bin/otelcol-carrier"
	carrierctl = "../../bin/carrierctl"
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(deployDir, name))
	require.NoError(t, err)
	return string(text)
}

// decode reads YAML, and so JSON too.
func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

func tempFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// run requires that a program succeeds, and returns what it wrote.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s %v:\n%s", program, args, out)
	return string(out)
}

func need(t *testing.T, program, debianPackage string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("%s is not on PATH; Debian has it in the package %s", program, debianPackage)
	}
}

// rig is a running collector with a pipeline of every signal and lanes by tenant, and a backend that is down.
type rig struct {
	ledger    ledger.Ledger
	backend   *backend.Backend
	collector *collector.Collector
	queue     string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{queue: t.TempDir()}
	var err error
	r.backend, err = backend.New(backend.Config{Ledger: &r.ledger})
	require.NoError(t, err)
	t.Cleanup(r.backend.Close)

	path, err := filepath.Abs(binary)
	require.NoError(t, err)
	withProfiles := tempFile(t, "collector", fmt.Sprintf("#!/bin/sh\nexec %q --feature-gates=service.profilesSupport \"$@\"\n", path))
	require.NoError(t, os.Chmod(withProfiles, 0o700))
	r.collector, err = collector.New(collector.Config{
		Binary:   withProfiles,
		Dir:      t.TempDir(),
		Exporter: "carrier",
		ExporterSettings: collector.Client(r.backend).Under("grpc").With(collector.Settings{
			"queue::directory": strconv.Quote(r.queue), "queue::metadata_keys": "[x-tenant]",
		}),
		Signals: append([]telemetry.Signal{"profiles"}, telemetry.Signals...),
		Extra:   collector.IncludeMetadata,
	})
	require.NoError(t, err)
	t.Cleanup(r.collector.Close)
	require.NoError(t, r.collector.Start(t.Context()))
	return r
}

func (r *rig) send(t *testing.T) {
	t.Helper()
	sender := load.Sender{Endpoint: r.collector.Endpoint(), Ledger: &r.ledger, Headers: []map[string]string{{"x-tenant": "shop"}}}
	receipts, err := sender.Send(t.Context(), telemetry.Generator{Seed: 1}.Source(telemetry.Logs).Items(1000))
	require.NoError(t, err)
	require.NoError(t, receipts.Err())
}
