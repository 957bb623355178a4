package ringqueue

import (
	"math"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

func TestRecoveryStepsOverHolesAndTornRecords(t *testing.T) {
	for seed := range uint64(40) {
		g := open(t, memfs.New(seed), oneShard(400)).nearWraparound(newRand(seed))
		g.begin(sized(1, 3))
		g.put(sized(2, 2))
		require.NoError(t, g.Checkpoint())
		torn := sized(3, 200)
		record, err := g.claim(0, torn.size())
		require.NoError(t, err)
		g.put(sized(4, 2))
		g.disk.SetHook(memfs.CrashAt(0))
		require.ErrorIs(t, g.complete(record, torn), ErrMirror)

		g = g.kill()
		require.Empty(t, g.damage, "an unfinished write is no loss")
		records := g.drain()
		require.Contains(t, [][]int{{2, 4}, {2, 3, 4}}, ids(records))
		g.Release(records...)
		g.put(sized(5, 400))
		require.Equal(t, []int{5}, ids(g.kill().drain()))
	}
}

func TestReleasesOutOfOrderOutlastManyCrashes(t *testing.T) {
	g := open(t, memfs.New(1), oneShard(32))
	for id := range 8 {
		g.put(sized(id, 2))
	}
	records := g.drain()
	g.Release(records[5], records[2], records[3], records[7])
	require.NoError(t, g.Checkpoint())
	g = g.kill()
	require.NoError(t, g.Checkpoint(), "before the first drain")
	g = g.kill()
	records = g.drain()
	require.Equal(t, []int{0, 1, 4, 6}, ids(records))
	g.Release(records[1])
	require.NoError(t, g.Checkpoint())
	g = g.kill()
	require.Equal(t, []int{0, 4, 6}, ids(g.drain()))
	require.Empty(t, g.damage)
}

func TestTornCheckpointLeavesTheOneBefore(t *testing.T) {
	for offset := range int64(checkpointHeaderSize + 1) {
		g := open(t, memfs.New(1), oneShard(32))
		g.put(sized(0, 2), sized(1, 2), sized(2, 2))
		records := g.drain()
		for _, r := range []Record{records[0], records[2]} {
			g.Release(r)
			require.NoError(t, g.Checkpoint())
		}
		writes := g.disk.Count(memfs.Write)
		require.NoError(t, g.Checkpoint())
		require.Equal(t, writes, g.disk.Count(memfs.Write), "nothing has changed")

		m := g.mirror()
		g.disk.Flip(m.path, checkpointOffset(m.capacity, m.sequence)+offset, 1)
		g = g.kill()
		require.Equal(t, []int{1, 2}, ids(g.drain()))
		require.Empty(t, g.damage)
	}
}

func TestAnotherGeometryIsDrainedFirstAndRemoved(t *testing.T) {
	for _, set := range []Settings{oneShard(8), oneShard(4), {Shards: 3, ShardSize: 8 * cellSize}, {Shards: 2, ShardSize: 4096}, {}} {
		g := open(t, memfs.New(1), Settings{Shards: 2, ShardSize: 8 * cellSize})
		g.put(sized(1, 6), sized(2, 6))
		g = open(t, g.disk.Kill(), set)
		require.False(t, g.Arm(0))
		want := []int{1, 2}
		if set.Shards > 0 {
			require.NoError(t, g.TryPut(uint32(set.Shards-1), sized(3, 2)))
			want = append(want, 3)
		}
		records := g.drain()
		require.Equal(t, want, ids(records))
		g.Release(records...)
		changes := g.Changes()
		require.True(t, g.Arm(0))
		require.Equal(t, changes, g.Changes())
		require.Len(t, g.owned, set.Shards)

		g.disk.SetHook(memfs.Fail(syscall.EIO, memfs.Remove))
		_, _ = g.Repair(0)
		g.requireDiskUsed()
		g.disk.SetHook(nil)
		require.False(t, g.repair())
		g.requireDiskUsed()
		require.Len(t, g.disk.Files(dir), set.Shards)
		require.Equal(t, set.Shards, g.disk.Handles())
	}
}

func (g *rig) requireDiskUsed() {
	used, _ := g.DiskUsed()
	require.Equal(g.t, g.disk.FootprintOf(dir)-vfs.BlockSize, used)
}

func TestRecoveryNeedsNoSpaceAndInspectChangesNothing(t *testing.T) {
	g := open(t, memfs.New(1), oneShard(8))
	g.put(sized(1, 2))
	disk := g.disk.Kill()
	disk.SetCapacity(0)
	var found []int
	damage, err := Inspect(disk, dir, func(r Record) { found = append(found, identify(r)) })
	require.NoError(t, err)
	require.Empty(t, damage)
	require.Equal(t, []int{1}, found)
	require.Zero(t, disk.Count(memfs.Write, memfs.Create, memfs.Remove)+disk.Handles())

	g = open(t, disk, g.set)
	g.put(sized(2, 2))
	require.NoError(t, g.Sync())
	require.Equal(t, []int{1, 2}, ids(g.drain()))

	disk.SetHook(func(kind memfs.Kind, path string) error {
		if kind == memfs.Open {
			disk.RemoveAll(path)
		}
		return nil
	})
	_, err = Inspect(disk, dir, func(Record) { t.Error("the mirror is gone") })
	require.NoError(t, err)
}

func TestNewerMirrorIsRefusedUntouched(t *testing.T) {
	g := open(t, memfs.New(1), Settings{Shards: 2, ShardSize: 4096})
	disk := g.disk.Kill()
	disk.SetBytes(disk.Files(dir)[1], format.Preamble(format.Version+1))
	_, err := tryOpen(t, disk, g.set)
	require.ErrorIs(t, err, format.ErrNewer)
	require.Zero(t, disk.Count(memfs.Write, memfs.Create, memfs.Remove)+disk.Handles())
}

// damaged fills a mirror, with a lap behind it, changes the bytes [from, to) of its file, and
// checks that only the records there are lost. It returns their items, and those reported.
func damaged(t *testing.T, checkpointed bool, from, to int64, damage func(disk *memfs.FS, path string)) (lost, reported int) {
	g := open(t, memfs.New(1), oneShard(17))
	g.put(sized(10, 3), sized(11, 8))
	g.Release(g.drain()...)
	require.NoError(t, g.Checkpoint())
	g.put(sized(1, 2), sized(2, 2), sized(3, 4), sized(4, 3), sized(5, 2))
	records := g.drain()
	if checkpointed {
		require.NoError(t, g.Sync())
	}
	var spared []int
	for _, r := range records {
		hit := false
		for i := range headerSize + r.bodyLen() {
			at := dataOffset(r.shard.capacity()) + int64(r.skip(i).offset)
			hit = hit || from <= at && at < to
		}
		if hit {
			lost += r.Items()
		} else {
			spared = append(spared, identify(r))
		}
	}
	path := g.mirror().path
	damage(g.disk, path)

	g = g.kill()
	found := slices.DeleteFunc(ids(g.drain()), func(id int) bool { return id >= 10 })
	require.Equal(t, append([]int{}, spared...), found, "bytes %d to %d", from, to)
	for _, d := range g.damage {
		require.Equal(t, path, d.Path)
	}
	require.NoError(t, g.Checkpoint())
	require.Empty(t, g.kill().damage, "a loss is reported once")
	return lost, lostItems(g.damage)
}

func TestDamageCostsOnlyItsRecordsAndIsCounted(t *testing.T) {
	const capacity = 17 * cellSize
	flip := func(checkpointed bool, from, length int64) {
		lost, reported := damaged(t, checkpointed, from, from+length, func(disk *memfs.FS, path string) { disk.Flip(path, from, length) })
		require.Equal(t, lost, reported, "%d bytes at %d", length, from)
	}
	for from := dataOffset(capacity); from < mirrorLength(capacity); from++ {
		flip(from%2 == 0, from, 1)
		if from%16 == 0 {
			flip(true, from, 300) // whole records, which only a checkpoint can count
			lost, reported := damaged(t, true, from, math.MaxInt64, func(disk *memfs.FS, path string) { disk.Truncate(path, from) })
			require.Equal(t, lost, reported, "cut at %d", from)
		}
	}
	flip(true, 0, vfs.BlockSize)
	flip(true, 0, dataOffset(capacity))
}

func TestPayloadCannotPoseAsARecord(t *testing.T) {
	other := open(t, memfs.New(1), oneShard(16))
	other.put(sized(1, 2), sized(2, 2))
	g := open(t, memfs.New(1), oneShard(16))
	g.put(&Entry{Payload: other.shards[0].data[headerSize : 4*cellSize], Items: 1})
	g.disk.Flip(g.mirror().path, dataOffset(16*cellSize), 1)
	g = g.kill()
	require.Empty(t, g.drain())
	require.Equal(t, 1, lostItems(g.damage))
}
