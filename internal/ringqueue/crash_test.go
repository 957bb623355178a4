package ringqueue

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// ledger follows a run of processes on one disk, and knows what each must recover.
type ledger struct {
	t            *testing.T
	name         string
	rng          *rand.Rand
	next         int
	kept         map[int]bool // put and not released
	synced       map[int]bool // the part of kept that outlasts a power loss
	released     map[int]bool // by this process
	checkpointed map[int]bool // released before a checkpoint, with no power loss since
	lostPower    bool
}

func newLedger(t *testing.T, name string, seed uint64) *ledger {
	return &ledger{t: t, name: name, rng: newRand(seed), kept: map[int]bool{}, synced: map[int]bool{}, checkpointed: map[int]bool{}}
}

// live runs one process for so many steps, and reports false if it crashed first.
func (l *ledger) live(disk *memfs.FS, set Settings, steps int) (survived bool) {
	g, err := tryOpen(l.t, disk, set)
	if err != nil {
		require.ErrorIs(l.t, err, memfs.ErrCrashed, l.name)
		return false
	}
	held := g.drain()
	found := ids(held)
	require.Subset(l.t, found, slices.Collect(maps.Keys(l.kept)), l.name)
	for _, id := range found {
		require.False(l.t, l.checkpointed[id], "%s: %d came back", l.name, id)
	}
	require.Len(l.t, slices.Compact(slices.Sorted(slices.Values(found))), len(found), l.name)
	if !l.lostPower {
		require.Empty(l.t, g.damage, l.name)
	}

	l.released = map[int]bool{}
	_, err = g.Repair(math.MaxInt64)
	for step := 0; err == nil && step < steps; step++ {
		switch l.rng.IntN(10) {
		default:
			err = l.put(g)
		case 0, 1, 2:
			held = append(held, g.drain()...)
			held = slices.DeleteFunc(held, func(r Record) bool { return l.rng.IntN(3) > 0 && l.release(g, r) })
		case 3:
			if err = g.Checkpoint(); err == nil {
				maps.Copy(l.checkpointed, l.released)
				_, err = g.Repair(math.MaxInt64)
			}
		case 4:
			if err = g.Sync(); err == nil {
				maps.Copy(l.synced, l.kept)
				maps.Copy(l.checkpointed, l.released)
			}
		}
	}
	if err != nil {
		require.ErrorIs(l.t, err, memfs.ErrCrashed, l.name)
	}
	return err == nil
}

func (l *ledger) put(g *rig) error {
	l.next++
	err := g.TryPut(l.rng.Uint32(), entry(l.next, l.rng.IntN(1<<l.rng.IntN(14))))
	if err == nil {
		l.kept[l.next] = true
		if g.set.SyncPuts {
			l.synced[l.next] = true
		}
	}
	if errors.Is(err, ErrFull) {
		return nil
	}
	return err
}

func (l *ledger) release(g *rig, r Record) bool {
	id := identify(r)
	l.released[id] = true
	delete(l.kept, id)
	delete(l.synced, id)
	g.Release(r)
	return true
}

func (l *ledger) crash(disk *memfs.FS, power bool) *memfs.FS {
	if !power {
		return disk.Kill()
	}
	l.kept, l.checkpointed, l.lostPower = maps.Clone(l.synced), map[int]bool{}, true
	return disk.PowerLoss()
}

func TestCrashAtEveryOperationAndAgainInRecovery(t *testing.T) {
	for seed := range uint64(8) {
		first := Settings{Shards: 2, ShardSize: 9 << 10, SyncPuts: seed&1 > 0}
		second := first
		if seed&2 > 0 {
			second.Shards, second.ShardSize = 1, 10<<10
		}
		for at, survived := 0, false; !survived; at++ {
			// Each place of the first crash meets a different fifth of the places of the second.
			for again := at % 5; again < 30; again += 5 {
				l := newLedger(t, fmt.Sprintf("seed %d, crashes at %d and %d", seed, at, again), seed)
				disk := memfs.New(seed<<32 | uint64(at<<8|again))
				disk.SetHook(memfs.CrashAt(at))
				survived = l.live(disk, first, 50)
				disk = l.crash(disk, seed&4 > 0)
				disk.SetHook(memfs.CrashAt(again))
				l.live(disk, second, 20)
				require.True(t, l.live(l.crash(disk, again%2 == 0), second, 10))
			}
		}
	}
}

func TestLongLivesBetweenCrashes(t *testing.T) {
	for seed := range uint64(30) {
		l, disk := newLedger(t, fmt.Sprint("seed ", seed), seed), memfs.New(seed)
		for range 15 {
			disk.SetHook(memfs.CrashAt(l.rng.IntN(150)))
			l.live(disk, Settings{Shards: 1 + l.rng.IntN(2), ShardSize: 9 << 10, SyncPuts: seed%2 == 0}, 100)
			disk = l.crash(disk, seed%3 > 0 && l.rng.IntN(2) == 0)
		}
	}
}

func TestKillAmongProducersOwnerAndKeeper(t *testing.T) {
	const producers, each = 6, 1000
	for seed := range uint64(60) {
		g := open(t, memfs.New(seed), Settings{Shards: 2, ShardSize: 16 << 10, SyncPuts: seed%2 == 0})
		crash := memfs.CrashAt(newRand(seed).IntN(400))
		g.disk.SetHook(func(kind memfs.Kind, path string) error {
			_ = yield(kind, path)
			return crash(kind, path)
		})
		var accepted, released [producers * each]bool
		var all sync.WaitGroup
		for producer := range producers {
			all.Go(func() {
				for id := producer * each; id < (producer+1)*each; id++ {
					if accepted[id] = g.Put(t.Context(), g.Affinity(), entry(id, id*97%5000)) == nil; !accepted[id] {
						return
					}
				}
			})
		}
		checkpoints := make(chan struct{}, 1)
		all.Go(func() {
			for range checkpoints {
				_ = g.Checkpoint()
			}
		})
		for alive := true; alive; {
			for _, r := range slices.Backward(g.drain()) {
				released[identify(r)] = true
				g.Release(r)
				notify(checkpoints)
			}
			if !g.Arm(0) {
				continue
			}
			select {
			case <-g.wake:
			case <-g.disk.Dead():
				alive = false
			}
		}
		g.Close()
		close(checkpoints)
		all.Wait()

		if g.set.SyncPuts {
			g = g.powerLoss()
		} else {
			g = g.kill()
			require.Empty(t, g.damage, "seed %d", seed)
		}
		found := ids(g.drain())
		for id := range accepted {
			if accepted[id] && !released[id] {
				assert.Contains(t, found, id, "seed %d", seed)
			}
		}
	}
}
