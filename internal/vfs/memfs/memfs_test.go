package memfs

import (
	"bytes"
	"io/fs"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/vfs"
)

const seeds = 200

func fill(c byte, n int) []byte { return bytes.Repeat([]byte{c}, n) }

// withSyncedFile returns a disk on which /d/f is open and durably holds two pages of 'a'.
func withSyncedFile(t *testing.T, seed uint64) (*FS, vfs.File) {
	m := New(seed)
	require.NoError(t, m.MkdirAll("/d"))
	f, err := m.Open("/d/f", vfs.Create)
	require.NoError(t, err)
	put(t, f, fill('a', 2*pageSize), 0)
	require.NoError(t, f.Sync())
	require.NoError(t, m.SyncDir("/d"))
	return m, f
}

func put(t *testing.T, f vfs.File, b []byte, offset int64) {
	_, err := f.WriteAt(b, offset)
	require.NoError(t, err)
}

func TestKillKeepsTheCacheAndEndsTheProcess(t *testing.T) {
	m, f := withSyncedFile(t, 1)
	_, err := m.Lock("/d/lock")
	require.NoError(t, err)
	put(t, f, []byte("b"), 0)

	next := m.Kill()
	_, err = f.WriteAt([]byte("c"), 0)
	require.ErrorIs(t, err, ErrCrashed)
	require.ErrorIs(t, m.Remove("/d/f"), ErrCrashed)
	require.Equal(t, "ba", string(next.Bytes("/d/f")[:2]))
	_, err = next.Lock("/d/lock")
	require.NoError(t, err)
}

func TestCrashCutsAWriteAtAPageBoundary(t *testing.T) {
	written := map[int]bool{}
	for seed := range uint64(seeds) {
		m, f := withSyncedFile(t, seed)
		m.SetHook(CrashAt(0))
		_, err := f.WriteAt(fill('b', 200), pageSize-50)
		require.ErrorIs(t, err, ErrCrashed)
		written[bytes.Count(m.Kill().Bytes("/d/f"), []byte("b"))] = true
	}
	require.Equal(t, map[int]bool{0: true, 50: true, 200: true}, written)
}

func TestPowerLossTearsOnlyWhatIsUnsynced(t *testing.T) {
	run := func(seed uint64) []byte {
		m, f := withSyncedFile(t, seed)
		put(t, f, fill('b', 2*sectorSize), 0)
		put(t, f, fill('c', 2*sectorSize), 0)
		put(t, f, fill('d', pageSize), 2*pageSize)
		next := m.PowerLoss()
		require.Equal(t, next.FootprintOf("/d"), next.Footprint())
		return next.Bytes("/d/f")
	}
	starts, lengths := map[string]bool{}, map[int]bool{}
	for seed := range uint64(5 * seeds) {
		b := run(seed)
		require.Equal(t, b, run(seed), "the seed decides")
		require.Equal(t, fill('a', 2*pageSize-2*sectorSize), b[2*sectorSize:2*pageSize])
		for sector := range len(b) / sectorSize {
			require.Equal(t, fill(b[sector*sectorSize], sectorSize), b[sector*sectorSize:][:sectorSize])
		}
		starts[string([]byte{b[0], b[sectorSize]})], lengths[len(b)] = true, true
	}
	require.Len(t, starts, 9, "any state of one sector beside any of the next")
	require.Len(t, lengths, pageSize/sectorSize+1)
}

func TestPowerLossKeepsOrLosesUnsyncedEntries(t *testing.T) {
	outcomes := map[[2]bool]bool{}
	for seed := range uint64(seeds) {
		m, _ := withSyncedFile(t, seed)
		require.NoError(t, m.Remove("/d/f"))
		require.NoError(t, vfs.WriteFile(m, "/d/g", nil))
		m = m.PowerLoss()
		_, removed := m.Stat("/d/f")
		_, created := m.Stat("/d/g")
		outcomes[[2]bool{removed == nil, created == nil}] = true
	}
	require.Len(t, outcomes, 4)
}

func TestFailedSyncLosesBytesThatStillRead(t *testing.T) {
	for seed := range uint64(seeds) {
		m, f := withSyncedFile(t, seed)
		put(t, f, []byte("b"), 0)
		m.SetHook(At(0, Fail(syscall.EIO)))
		require.ErrorIs(t, f.Sync(), syscall.EIO)
		require.NoError(t, f.Sync())
		require.EqualValues(t, 'b', m.Bytes("/d/f")[0])
		require.EqualValues(t, 'a', m.PowerLoss().Bytes("/d/f")[0])
	}
}

func TestCapacity(t *testing.T) {
	m, f := withSyncedFile(t, 1)
	m.SetCapacity(m.Footprint() + pageSize)
	n, err := f.WriteAt(fill('b', 2*pageSize), 2*pageSize)
	require.True(t, vfs.IsFull(err))
	require.Equal(t, pageSize, n)
	require.True(t, vfs.IsFull(m.MkdirAll("/e")))
	put(t, f, fill('c', 3*pageSize), 0)

	m.RemoveAll("/d")
	_, err = m.Stat("/d/f")
	require.ErrorIs(t, err, fs.ErrNotExist)
	put(t, f, []byte("d"), 0)
	require.EqualValues(t, 3*pageSize, m.Footprint(), "an open file keeps its space")
	require.Equal(t, 1, m.Handles())
	require.NoError(t, f.Close())
	require.Zero(t, m.Footprint())
	require.Zero(t, m.Handles())
	require.EqualValues(t, 4*pageSize, m.Peak())
	require.Equal(t, 4, m.Count(Write))
}

func TestDamageIsDurable(t *testing.T) {
	m, _ := withSyncedFile(t, 1)
	m.Flip("/d/f", pageSize-1, 2)
	m.Truncate("/d/f", pageSize+2)
	m.Truncate("/d/f", pageSize+3)
	m.SetBytes("/d/g", []byte("g"))
	m = m.PowerLoss()
	require.Equal(t, []byte{'a', ^byte('a'), ^byte('a'), 'a', 0}, m.Bytes("/d/f")[pageSize-2:])
	require.Equal(t, "g", string(m.Bytes("/d/g")))
	require.Len(t, m.Files("/d"), 2)
}

func TestHangEndsOnResumeOrDeath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, f := withSyncedFile(t, 1)
		result := make(chan error, 1)
		hang := func() func() {
			resume := m.Hang(Sync)
			go func() { result <- f.Sync() }()
			synctest.Wait()
			require.Empty(t, result)
			return resume
		}
		hang()()
		require.NoError(t, <-result)
		hang()
		m.Kill()
		require.ErrorIs(t, <-result, ErrCrashed)
	})
}
