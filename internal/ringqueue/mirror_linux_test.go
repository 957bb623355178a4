package ringqueue

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/vfs"
)

// dirtied returns the bytes of the page cache that this thread has made dirty.
func dirtied(t *testing.T) (n int) {
	t.Helper()
	counts, err := os.ReadFile("/proc/thread-self/io")
	if err != nil {
		t.Skip(err)
	}
	_, count, _ := strings.Cut(string(counts), "\nwrite_bytes:")
	_, err = fmt.Sscan(count, &n)
	require.NoError(t, err)
	return n
}

func TestLightTrafficDirtiesFewPages(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r, _, err := Open(Settings{Shards: 1, ShardSize: 1 << 20, FS: vfs.OS{}, Dir: t.TempDir()})
	require.NoError(t, err)
	defer func() { assert.NoError(t, r.CloseMirrors()) }()
	_, err = r.Repair(math.MaxInt64)
	require.NoError(t, err)

	before := dirtied(t)
	for id := range 10 {
		require.NoError(t, r.TryPut(0, entry(id, 1000)))
		var record Record
		r.Drain(func(drained Record) { record = drained })
		r.Release(record)
		require.NoError(t, r.Checkpoint())
	}
	// Two pages of records and two checkpoints, and a margin for the file system's own.
	assert.LessOrEqual(t, dirtied(t)-before, 7*os.Getpagesize())
}
