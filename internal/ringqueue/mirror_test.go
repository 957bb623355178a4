package ringqueue

import (
	"math"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/vfs"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

func durable(cells int) Settings {
	return Settings{Shards: 1, ShardSize: cells * cellSize, SyncPuts: true}
}

// gateSyncs makes each sync wait for its result.
func (g *rig) gateSyncs() chan<- error {
	results := make(chan error)
	g.disk.SetHook(func(kind memfs.Kind, _ string) error {
		if kind == memfs.Sync {
			return <-results
		}
		return nil
	})
	return results
}

func TestGroupCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, memfs.New(1), durable(256))
		syncs := g.gateSyncs()
		first := g.goPut(sized(0, 2))
		synctest.Wait()
		var later []<-chan error
		for id := range 50 {
			later = append(later, g.goPut(sized(1+id, 2)))
		}
		synctest.Wait()
		require.Empty(t, first)
		require.Empty(t, g.drain(), "nothing is published before it is synced")

		syncs <- nil
		require.NoError(t, <-first)
		synctest.Wait()
		for _, result := range later {
			require.Empty(t, result, "a sync that began before the write says nothing of it")
		}
		syncs <- nil
		for _, result := range later {
			require.NoError(t, <-result)
		}
		require.Len(t, g.powerLoss().drain(), 51)
	})
}

func TestFailedSyncFailsEveryWriteThatItMayHaveDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, memfs.New(1), durable(16))
		g.put(sized(1, 2))
		syncs := g.gateSyncs()
		covered := g.goPut(sized(2, 2))
		synctest.Wait()
		during := g.goPut(sized(3, 2))
		synctest.Wait()
		syncs <- syscall.EIO
		syncs <- nil
		require.ErrorIs(t, <-covered, syscall.EIO)
		require.ErrorIs(t, <-during, ErrMirror)

		g.disk.SetHook(nil)
		g.put(sized(4, 2))
		require.Equal(t, []int{1, 4}, ids(g.drain()))
		require.NoError(t, g.Sync())
		require.Equal(t, []int{1, 4}, ids(g.powerLoss().drain()))
	})
}

func TestSyncKeepsRecordsAndReleases(t *testing.T) {
	for seed := range uint64(20) {
		g := open(t, memfs.New(seed), oneShard(16))
		syncs := g.disk.Count(memfs.Sync)
		g.put(sized(1, 2), sized(2, 2))
		g.Release(g.drain()[0])
		require.NoError(t, g.Checkpoint())
		require.Equal(t, syncs, g.disk.Count(memfs.Sync), "only Sync syncs")
		require.NoError(t, g.Sync())
		g = g.powerLoss()
		require.Equal(t, []int{2}, ids(g.drain()))
		g.disk.SetHook(memfs.Fail(syscall.EIO, memfs.Sync))
		require.ErrorIs(t, g.Sync(), syscall.EIO)
	}
}

func TestMirrorAdoptedBeforeItsNameWasSynced(t *testing.T) {
	for seed := range uint64(20) {
		g, err := tryOpen(t, memfs.New(seed), durable(16))
		require.NoError(t, err)
		g.disk.SetHook(memfs.Fail(memfs.ErrCrashed, memfs.SyncDir))
		_, err = g.Repair(math.MaxInt64)
		require.ErrorIs(t, err, memfs.ErrCrashed)
		g = g.kill()
		g.put(sized(1, 2))
		require.Equal(t, []int{1}, ids(g.powerLoss().drain()))
	}
}

func TestFailedWriteGivesItsSpaceBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, memfs.New(1), oneShard(4))
		g.disk.SetHook(memfs.At(0, memfs.Fail(syscall.EIO)))
		require.True(t, g.Arm(0))
		require.ErrorIs(t, g.TryPut(0, sized(1, 4)), ErrMirror)
		require.True(t, g.woken())
		waiting := g.goPut(sized(2, 4))
		synctest.Wait()
		require.Empty(t, g.drain())
		require.NoError(t, <-waiting)
		require.Equal(t, []int{2}, ids(g.kill().drain()))
	})
}

func TestHungDiskHoldsFewWritersAndNeverTheOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, memfs.New(1), oneShard(4*maxWriters))
		g.put(sized(0, 2))
		resume := g.disk.Hang()
		checkpointer := make(chan error, 1)
		go func() { checkpointer <- g.Checkpoint() }()
		var hung []<-chan error
		for id := range maxWriters {
			hung = append(hung, g.goPut(sized(1+id, 2)))
		}
		synctest.Wait()
		require.ErrorIs(t, g.TryPut(0, sized(0, 2)), errStalled)
		records := g.drain()
		require.Equal(t, []int{0}, ids(records))
		g.Release(records...)

		resume()
		for _, result := range append(hung, checkpointer) {
			require.NoError(t, <-result)
		}
		require.Len(t, g.drain(), maxWriters)

		resume = g.disk.Hang()
		alone := g.goPut(sized(1, 2))
		<-time.After(stallAfter + time.Millisecond)
		require.ErrorIs(t, g.Put(t.Context(), 0, sized(2, 2)), ErrMirror)
		resume()
		require.NoError(t, <-alone)
		g.put(sized(3, 2))
	})
}

func TestDeletedMirrorIsNoticedAndReplaced(t *testing.T) {
	g := open(t, memfs.New(1), oneShard(16))
	g.put(sized(1, 2))
	require.False(t, g.repair())
	g.disk.RemoveAll(dir)
	lost, err := g.Repair(0)
	require.NoError(t, err)
	require.True(t, lost)
	g.requireDiskUsed()
	g.put(sized(2, 2))
	require.NoError(t, g.Checkpoint())
	require.Equal(t, []int{1, 2}, ids(g.drain()))

	g = g.kill()
	require.Equal(t, []int{2}, ids(g.drain()))
	require.Equal(t, itemsOf(1), lostItems(g.damage))
}

func TestWaiterLearnsThatTheMirrorIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, memfs.New(1), oneShard(4))
		g.put(sized(1, 4))
		waiting := g.goPut(sized(2, 2))
		synctest.Wait()
		g.disk.RemoveAll(dir)
		g.disk.SetCapacity(0)
		_, err := g.Repair(math.MaxInt64)
		require.True(t, vfs.IsFull(err))
		require.ErrorIs(t, <-waiting, ErrMirror)
	})
}

func TestMirrorsAreCreatedAsFarAsThereIsRoom(t *testing.T) {
	set := Settings{Shards: 3, ShardSize: 4096}
	size := MirrorSize(set.ShardSize)
	g, err := tryOpen(t, memfs.New(1), set)
	require.NoError(t, err)
	require.ErrorIs(t, g.TryPut(0, sized(1, 2)), ErrMirror)

	_, err = g.Repair(2*size - 1)
	require.NoError(t, err)
	used, missing := g.DiskUsed()
	require.Equal(t, [2]int64{size, 2 * size}, [2]int64{used, missing})
	require.NoError(t, g.TryPut(2, sized(1, 2)), "one mirror is enough")

	g.disk.SetCapacity(g.disk.Footprint() + size - 1)
	_, err = g.Repair(math.MaxInt64)
	require.True(t, vfs.IsFull(err))
	g.requireDiskUsed()
	require.Len(t, g.disk.Files(dir), 1)

	g.disk.SetCapacity(math.MaxInt64)
	g.repair()
	require.Len(t, g.disk.Files(dir), 3)
	require.NoError(t, g.CloseMirrors())
	require.Zero(t, g.disk.Handles())
}

func TestLightTrafficStaysOnTheFirstPages(t *testing.T) {
	g := open(t, memfs.New(1), Settings{Shards: 1, ShardSize: 1 << 20})
	for id := range 100 {
		g.put(entry(id, 1000))
		records := g.drain()
		require.Equal(t, []int{id}, ids(records))
		assert.Less(t, records[0].offset, uint64(rewindFrom))
		if id < 99 {
			g.Release(records...)
			require.Zero(t, g.Fill())
		}
	}
	// With no checkpoint, what was released in the last lap comes back too.
	g = g.kill()
	found := ids(g.drain())
	assert.Contains(t, found, 99)
	assert.LessOrEqual(t, len(found), rewindFrom/1000+1)
	assert.Empty(t, g.damage)
}
