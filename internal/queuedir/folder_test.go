package queuedir

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/vfs"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

func TestFoldersAreDistinctAndStayInTheDirectory(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for _, name := range []string{"", "a", "A", "..", "../a", `a\b`, "%41"} {
		id := component.NewIDWithName(component.MustNewType("carrier"), name)
		folder := Folder("q", id)
		assert.Equal(t, id.String(), ComponentName(folder))
		assert.Regexp(t, `^q.carrier[%0-9A-Fa-z]*$`, folder)
		assert.False(t, seen[strings.ToLower(folder)], folder)
		seen[strings.ToLower(folder)] = true
	}
}

const folder = "/queue/carrier"

func TestWalkFindsALogThatAppearsWhileMirrorsAreRead(t *testing.T) {
	t.Parallel()
	fsys := memfs.New(1)
	dir := func(name string) string { return LaneDir(folder, otlpwire.Logs, name) }
	logs := []string{dir(Tenant("").Folder()), dir(Tenant("").DeferredFolder())}
	var visited []string
	require.NoError(t, Walk(fsys, folder, otlpwire.Logs, func(string) error {
		return errors.Join(fsys.MkdirAll(logs[0]), fsys.MkdirAll(logs[1]), fsys.MkdirAll(dir("lost+found")),
			vfs.WriteFile(fsys, dir(Tenant("a file").Folder()), nil))
	}, func(dir string) error {
		visited = append(visited, dir)
		return nil
	}))
	assert.ElementsMatch(t, logs, visited)
}

func TestFolderLock(t *testing.T) {
	t.Parallel()
	fsys := memfs.New(1)
	first, second := FolderLock{FS: fsys, Folder: folder}, FolderLock{FS: fsys, Folder: folder}
	require.NoError(t, first.Renew())
	require.ErrorIs(t, second.Secure(), vfs.ErrLocked)
	assert.True(t, first.Held())
	assert.False(t, second.Held())

	require.NoError(t, errors.Join(fsys.Remove(lockFile(folder)), fsys.Remove(VersionFile(folder))))
	require.NoError(t, first.Renew())
	is, err := IsFolder(fsys, folder)
	require.NoError(t, err)
	assert.True(t, is)
	require.ErrorIs(t, second.Secure(), vfs.ErrLocked)

	require.NoError(t, first.Close())
	require.NoError(t, vfs.WriteFile(fsys, VersionFile(folder), format.Preamble(format.Version+1)))
	require.ErrorIs(t, second.Secure(), format.ErrNewer)
}

func TestUnpack(t *testing.T) {
	t.Parallel()
	const first, second = "\x0a\x05\x12\x03\x12\x01a", "\x0a\x05\x12\x03\x12\x01b"
	body := otlpwire.Compression{Codec: otlpwire.Gzip}.Compress(otlpwire.Logs, []byte(first+second))
	e := logstore.Entry{Signal: uint8(otlpwire.Logs), Codec: uint8(otlpwire.Gzip), Items: 2, RawSize: len(first + second), Hi: 2}
	for lo, want := range []string{first + second, second} {
		e.Lo = lo
		raw, err := Unpack(e, body)
		require.NoError(t, err)
		assert.Equal(t, want, string(raw))
	}
	_, err := Unpack(e, body[1:])
	assert.ErrorIs(t, err, ErrUndecodable)
}
