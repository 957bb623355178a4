package carrierexporter

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/exporter"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// observed returns settings whose warnings can be read.
func observed(name string) (exporter.Settings, *observer.ObservedLogs) {
	core, logs := observer.New(zap.WarnLevel)
	set := settings(name)
	set.Logger = zap.New(core)
	return set, logs
}

func leaveBacklog(t *testing.T, name, directory string) {
	t.Helper()
	in := startAll(t, settings(name), newBackend(t, down).config(t, directory), otlpwire.Logs)[0]
	mustSend(t, in, 1)
	require.NoError(t, in.Shutdown(t.Context()))
}

func TestStartWarnsOfOrphansOnly(t *testing.T) {
	b, directory := newBackend(t, down), filepath.Join(t.TempDir(), "my queue")
	leaveBacklog(t, "renamed", directory)
	leaveBacklog(t, "later", directory)

	f := NewFactory()
	set, logs := observed("first")
	create(t, f, settings("later"), b.config(t, directory+"/."), otlpwire.Logs)
	require.NoError(t, create(t, f, set, b.config(t, directory), otlpwire.Logs).Start(t.Context(), newTestHost()))

	warnings := logs.FilterFieldKey("command").All()
	require.Len(t, warnings, 1)
	assert.Equal(t, "carrierctl drain '"+queuedir.Folder(directory, settings("renamed").ID)+"' --exporter carrier/first", warnings[0].ContextMap()["command"])
}

func TestMemoryWarnsOfABacklogOnDisk(t *testing.T) {
	directory := t.TempDir()
	leaveBacklog(t, "", directory)
	set, logs := observed("")
	startAll(t, set, newBackend(t, up).config(t, directory, "queue: {durability: memory}"), otlpwire.Logs)
	assert.Equal(t, 1, logs.FilterMessageSnippet("which durability: memory does not send").Len(), logs.All())
}

func TestStartWarnsOfTmpfs(t *testing.T) {
	mounts, _ := os.ReadFile("/proc/mounts")
	if runtime.GOOS != "linux" || !strings.Contains(string(mounts), " /dev/shm tmpfs rw") {
		t.Skip("needs a tmpfs at /dev/shm")
	}
	directory, err := os.MkdirTemp("/dev/shm", "carrier") //nolint:usetesting // the place matters
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(directory)) })
	for durability, want := range map[string]int{"crash": 1, "memory": 0} {
		set, logs := observed(durability)
		startAll(t, set, newBackend(t, up).config(t, directory, "queue: {durability: "+durability+"}"), otlpwire.Logs)
		assert.Equal(t, want, logs.FilterMessageSnippet("not on a lasting disk").Len(), durability)
	}
	assert.Empty(t, transientVolume("/proc"))
}

func TestWarningOfRequestsWithoutMetadata(t *testing.T) {
	for keys, want := range map[string]int{"[tenant]": 1, "[]": 0} {
		set, logs := observed("")
		warnings := func() int { return logs.FilterMessageSnippet("include_metadata").Len() }
		in := startAll(t, set, newBackend(t, up).config(t, t.TempDir(), "queue: {metadata_keys: "+keys+"}"), otlpwire.Logs)[0]

		otherHeaders := client.Info{Metadata: client.NewMetadata(map[string][]string{"host": {"gateway"}})}
		_, err := send(client.NewContext(t.Context(), otherHeaders), in, 1)
		require.NoError(t, err)
		assert.Zero(t, warnings(), "the receiver passes metadata on, and this client has no tenant")
		mustSend(t, in, 1)
		mustSend(t, in, 1)
		assert.Equal(t, want, warnings(), keys)
	}
}
