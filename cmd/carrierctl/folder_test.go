package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/vfs"
)

func readingCommands(dir string) [][]string {
	return [][]string{{"status", dir}, {"verify", dir}, {"dump", dir}, {"dump", dir, "--dead-letters"}}
}

func writingCommands(t *testing.T, dir string) [][]string {
	config := newServer(t, nil).config(t, "")
	return [][]string{
		{"purge", dir, "--all", "--yes"},
		{"drain", dir, "--config", config},
		{"drain", dir, "--config", config, "--dead-letters"},
	}
}

func TestBadDirectories(t *testing.T) {
	stranger := queue{TB: t, dir: t.TempDir()}
	file := filepath.Join(stranger.dir, "version")
	require.NoError(t, os.WriteFile(file, []byte("1.2.3"), 0o600))

	newer := newQueue(t)
	newer.spill(otlpwire.Logs, "", 0, 10)
	require.NoError(t, os.WriteFile(newer.files("version")[0], format.Preamble(format.Version+1), 0o600))

	strangerBefore, newerBefore := stranger.snapshot(), newer.snapshot()
	for dir, message := range map[string]string{
		filepath.Join(stranger.dir, "missing"): "does not exist",
		stranger.dir:                           "holds no Carrier queue",
		file:                                   "version",
		newer.dir:                              "newer release",
		newer.folder:                           "newer release",
	} {
		for _, args := range append(readingCommands(dir), writingCommands(t, dir)...) {
			assert.Contains(t, expect(t, exitFailed, args...).err, message, args)
		}
	}
	assert.Equal(t, strangerBefore, stranger.snapshot())
	assert.Equal(t, newerBefore, newer.snapshot())
}

func TestBadFlags(t *testing.T) {
	dir := newQueue(t).dir
	for message, args := range map[string][]string{
		"expected one of":     {},
		"use traces, metrics": {"dump", dir, "--signal", "spans"},
		"such as 90m or 7d":   {"purge", dir, "--older-than", "7"},
		"choose what":         {"purge", dir, "--yes"},
		"cannot be combined":  {"purge", dir, "--all", "--tenant", "a"},
	} {
		assert.Contains(t, expect(t, exitFailed, args...).err, message)
	}
}

func TestReadingChangesNothing(t *testing.T) {
	q := newQueue(t)
	q.spill(otlpwire.Logs, "a", 0, 100)
	q.mirror(otlpwire.Traces, "a", 100, 110)
	q.deadLetters(stored(otlpwire.Logs, "a", 200, 210, 0, "bad"))
	require.NoError(t, os.Remove(q.files("lock")[0]))

	before := q.snapshot()
	for _, args := range readingCommands(q.dir) {
		succeed(t, args...)
	}
	assert.Equal(t, before, q.snapshot())
}

func TestWritingRefusesALockedFolder(t *testing.T) {
	q := newQueue(t)
	q.spill(otlpwire.Logs, "", 0, 10)
	q.deadLetters(stored(otlpwire.Logs, "", 10, 20, 0, "bad"))
	defer must(queuedir.Lock(vfs.OS{}, q.folder)).Close()

	for _, args := range writingCommands(t, q.dir) {
		assert.Contains(t, expect(t, exitLocked, args...).err, "carrier is locked")
	}
	assert.Equal(t, span(0, 10), q.dumped())
}

func TestWritingRefusesAnotherUsersFolder(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	q := newQueue(t)
	q.spill(otlpwire.Logs, "", 0, 10)
	q.deadLetters(stored(otlpwire.Logs, "", 10, 20, 0, "bad"))
	require.NoError(t, os.Chown(q.files("lock")[0], 54321, 54321))

	before := q.snapshot()
	for _, args := range writingCommands(t, q.dir) {
		assert.Contains(t, expect(t, exitFailed, args...).err, "sudo -u '#54321' ")
	}
	assert.Equal(t, before, q.snapshot())
	assert.Equal(t, span(0, 10), q.dumped())
}

func TestUnreadableFolders(t *testing.T) {
	if os.Geteuid() <= 0 {
		t.Skip("root, and any user of Windows, reads a folder of mode 0")
	}
	q := newQueue(t)
	require.NoError(t, os.Mkdir(filepath.Join(q.dir, "lost+found"), 0))
	succeed(t, "status", q.dir)

	require.NoError(t, os.Chmod(q.folder, 0))
	t.Cleanup(func() { _ = os.Chmod(q.folder, 0o700) })
	for _, dir := range []string{q.dir, q.folder} {
		assert.Contains(t, expect(t, exitFailed, "status", dir).err, "permission denied")
	}
}
