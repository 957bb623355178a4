package logstore

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// ledger follows a run of processes on one disk.
type ledger struct {
	rng     *rand.Rand
	next    int
	owed    map[item]bool // stored and not delivered
	flushed map[item]bool // delivered before a Flush
}

// live runs one process, which carries on after any error.
func (d *ledger) live(disk *memfs.FS, steps int) {
	l, err := Open(disk, dir, 6000)
	if err != nil {
		return
	}
	delivered := map[item]bool{}
	for range steps {
		switch d.rng.IntN(4) {
		case 0:
			d.next += 2
			entries, _ := l.Append([]Batch{batch(d.next-1, d.rng.IntN(100)), batch(d.next, d.rng.IntN(5000))})
			for _, it := range itemsOf(entries...) {
				d.owed[it] = true
			}
		case 1:
			if l.Flush() == nil {
				maps.Copy(d.flushed, delivered)
			}
		default:
			e, err := l.Next()
			if err != nil || d.rng.IntN(5) == 0 || read(disk, e) != nil {
				continue
			}
			e.Lo += d.rng.IntN(2) * d.rng.IntN(e.Hi-e.Lo)
			l.Ack(e)
			for _, it := range itemsOf(e) {
				delete(d.owed, it)
				delivered[it] = true
			}
		}
	}
}

// atEveryOperation has a fault strike at each operation of a workload in turn, and at some of the
// next process's. All that was stored must then arrive, in order.
func atEveryOperation(t *testing.T, fault func(n int) memfs.Hook, end func(*memfs.FS) *memfs.FS, check func(d *ledger, arrived []item, damage []format.Damage)) {
	for seed := range uint64(2) {
		for at, operations := 0, 1; at < operations; at++ {
			for again := at % 25; again < 50; again += 25 {
				name := fmt.Sprintf("seed %d, faults at %d and %d", seed, at, again)
				d := &ledger{rng: newRand(seed), owed: map[item]bool{}, flushed: map[item]bool{}}
				disk := memfs.New(seed<<32 | uint64(at<<8|again))
				disk.SetHook(fault(at))
				d.live(disk, 30)
				operations = max(disk.Count(), min(disk.Count()+1, at+2))
				disk = end(disk)
				disk.SetHook(fault(again))
				d.live(disk, 8)
				disk = end(disk)

				l := open(t, disk, 6000)
				delivered, damage := replay(t, l)
				arrived := itemsOf(delivered...)
				for it := range d.owed {
					require.True(t, slices.Contains(arrived, it), "%s: %v is lost", name, it)
				}
				require.True(t, slices.IsSortedFunc(arrived, func(a, b item) int { return a.id - b.id }), name)
				if check != nil {
					check(d, arrived, damage)
				}
				requireDrains(t, l, disk)
			}
		}
	}
}

func TestKillAtEveryOperation(t *testing.T) {
	atEveryOperation(t, memfs.CrashAt, (*memfs.FS).Kill, func(d *ledger, arrived []item, damage []format.Damage) {
		require.Empty(t, damage, "an unfinished write is no loss")
		require.False(t, slices.ContainsFunc(arrived, func(it item) bool { return d.flushed[it] }), "a duplicate")
	})
}

func TestPowerLossAtEveryOperation(t *testing.T) {
	atEveryOperation(t, memfs.CrashAt, (*memfs.FS).PowerLoss, nil)
}

func TestFailureAtEveryOperation(t *testing.T) {
	for _, count := range []int{1, 12} {
		atEveryOperation(t, func(n int) memfs.Hook { return failFrom(n, count) }, (*memfs.FS).PowerLoss, nil)
	}
}

func TestSegmentIsAbandonedAfterAFailure(t *testing.T) {
	for _, kind := range []memfs.Kind{memfs.Write, memfs.Sync} {
		disk := memfs.New(1)
		l := open(t, disk, 1<<20)
		stored := store(t, l, batch(1, 10))
		disk.SetHook(memfs.Fail(syscall.EIO, kind))
		for range 20 {
			entries, err := l.Append([]Batch{batch(2, 10)})
			require.ErrorIs(t, err, syscall.EIO)
			require.Empty(t, entries)
		}
		require.Len(t, disk.Files(dir), 1, "failed attempts leave no files")

		disk.SetHook(nil)
		stored = append(stored, store(t, l, batch(3, 10))...)
		require.NotEqual(t, stored[0].Segment(), stored[1].Segment())
		delivered, damage := replay(t, open(t, disk.Kill(), 0))
		require.Empty(t, damage)
		require.Equal(t, stored, delivered)
	}
}

func TestFailedDeleteIsTriedAgain(t *testing.T) {
	disk := memfs.New(1)
	l := open(t, disk, 1)
	entries := store(t, l, batch(1, 10), batch(2, 10))
	l.Ack(entries[0])
	disk.SetHook(memfs.Fail(syscall.EIO, memfs.Remove))
	require.ErrorIs(t, l.Flush(), syscall.EIO)
	_, _, err := l.Evict()
	require.ErrorIs(t, err, syscall.EIO)
	require.EqualValues(t, entries[1].Items, open(t, disk, 1).Usage().Unread, "the cursor is saved all the same")

	disk.SetHook(nil)
	require.NoError(t, l.Flush())
	require.Equal(t, []string{entries[1].path(), cursorFile}, disk.Files(dir))
}

func TestFullDiskDrainsAndAcceptsAgain(t *testing.T) {
	disk := memfs.New(1)
	disk.SetCapacity(100 << 10)
	l := open(t, disk, 16<<10)
	var stored []Entry
	for id := 0; ; id += 2 {
		entries, err := l.Append([]Batch{batch(id, 3000), batch(id+1, 3000)})
		if stored = append(stored, entries...); err != nil {
			require.ErrorIs(t, err, syscall.ENOSPC)
			break
		}
	}
	require.GreaterOrEqual(t, l.Usage().Disk, disk.Footprint())

	disk = disk.Kill()
	disk.SetCapacity(0)
	l = open(t, disk, 16<<10)
	for _, want := range stored {
		e, err := l.Next()
		require.NoError(t, err)
		require.Equal(t, want, e)
		l.Ack(e)
		_ = l.Flush() // there is no room for a cursor
	}
	require.LessOrEqual(t, len(disk.Files(dir)), 2)
	replay(t, l)
	requireDrains(t, l, disk)
	disk.SetCapacity(100 << 10)
	store(t, l, batch(1, 3000))
}

func TestDirectoryDeletedUnderneath(t *testing.T) {
	disk := memfs.New(1)
	l := open(t, disk, 1<<20)
	entries := store(t, l, batch(1, 10), batch(2, 10))
	l.Take(entries[0])
	disk.RemoveAll(dir)
	require.NoError(t, l.Flush())
	_, err := l.Append([]Batch{batch(3, 10)})
	require.Error(t, err)
	later := store(t, l, batch(3, 10))

	lost, ok := errors.AsType[*format.Damage](read(disk, entries[0]))
	require.True(t, ok)
	require.Equal(t, entries[0].Items, lost.Items)
	delivered, damage := replay(t, l)
	require.Equal(t, later, delivered)
	require.Equal(t, entries[1].Items, lostItems(damage))
	_, err = l.Next()
	require.ErrorIs(t, err, io.EOF)
}

// A later batch of a failed append that came back alone would be replayed ahead of the earlier ones.
func TestSegmentOfAFailedAppendStaysDeletedAfterAPowerLoss(t *testing.T) {
	for seed := range uint64(40) {
		disk := memfs.New(seed)
		log, err := Open(disk, "/log", 1<<20)
		require.NoError(t, err)
		disk.SetCapacity(disk.Footprint() + 24<<10)
		batch := Batch{Items: 1, Body: make([]byte, 6<<10)}
		_, err = log.Append([]Batch{batch, batch, batch, batch})
		require.Error(t, err)
		require.Empty(t, disk.PowerLoss().Files("/log"), "seed %d", seed)
	}
}
