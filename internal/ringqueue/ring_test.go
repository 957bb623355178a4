package ringqueue

import (
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/vfs"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// slot is a claim in the model, which keeps each shard as a list of them from the head on.
type slot struct {
	id                          int
	size                        uint64
	finish                      func() // until it is published
	sizeKnown, drained, release bool
	record                      Record
}

func TestRingFollowsItsModel(t *testing.T) {
	for seed := range uint64(200) {
		rng := newRand(seed)
		set := Settings{Shards: 1 + rng.IntN(3), ShardSize: cellSize * (3 + rng.IntN(30)), Heap: &HeapShare{seed % 3 * 20 * cellSize}}
		g := open(t, sometimesDisk(seed), set).nearWraparound(rng)
		shards := make([][]*slot, set.Shards)
		used := func(shards ...[]*slot) (n uint64) {
			for _, s := range slices.Concat(shards...) {
				n += s.size
			}
			return n
		}
		pick := func(fits func(*slot) bool) (some []*slot) {
			some = slices.DeleteFunc(slices.Concat(shards...), func(s *slot) bool { return !fits(s) })
			rng.Shuffle(len(some), func(i, j int) { some[i], some[j] = some[j], some[i] })
			return some[:rng.IntN(len(some)+1)]
		}
		closeAt := rng.IntN(900)
		for step := range 300 {
			if step == closeAt {
				g.Close()
			}
			switch rng.IntN(5) {
			case 0, 1:
				e, hint := entry(step, rng.IntN(set.ShardSize/2)), rng.Uint32()
				if !g.fits(e) {
					require.ErrorIs(t, g.TryPut(hint, e), ErrTooLarge)
					continue
				}
				want, into := ErrFull, 0
				for i := set.Shards - 1; i >= 0; i-- {
					if k := int((uint64(hint) + uint64(i)) % uint64(set.Shards)); used(shards[k])+e.size() <= uint64(set.ShardSize) {
						want, into = nil, k
					}
				}
				if step >= closeAt {
					want = ErrClosed
				}
				s := &slot{id: step, size: e.size(), sizeKnown: rng.IntN(4) > 0}
				if want != nil || s.sizeKnown && rng.IntN(4) > 0 {
					require.ErrorIs(t, g.TryPut(hint, e), want, "seed %d", seed)
				} else {
					record, err := g.claim(hint, e.size())
					require.NoError(t, err)
					if s.sizeKnown {
						record.setState(e.size(), claimed)
					}
					s.finish = func() { require.NoError(t, g.complete(record, e)) }
				}
				if want == nil {
					shards[into] = append(shards[into], s)
				}
			case 2:
				for _, s := range pick(func(s *slot) bool { return s.finish != nil }) {
					s.finish()
					s.finish, s.sizeKnown = nil, true
				}
			case 3:
				var want []*slot
				wantComplete := true
				for _, shard := range shards {
					for _, s := range shard {
						if !s.sizeKnown {
							wantComplete = false
							break
						}
						if s.finish == nil && !s.drained {
							want = append(want, s)
						}
					}
				}
				require.Equal(t, wantComplete, g.Drain(func(r Record) {
					require.NotEmpty(t, want, "seed %d", seed)
					require.Equal(t, want[0].id, identify(r), "seed %d", seed)
					want[0].drained, want[0].record, want = true, r, want[1:]
				}))
				require.Empty(t, want, "seed %d", seed)
				require.Equal(t, !slices.ContainsFunc(slices.Concat(shards...), func(s *slot) bool { return !s.drained }), g.Drained())
			case 4:
				var records []Record
				for _, s := range pick(func(s *slot) bool { return s.drained && !s.release }) {
					require.Equal(t, s.id, identify(s.record), "a record stays as it is until it is released")
					s.release, records = true, append(records, s.record)
				}
				before := g.Changes()
				g.Release(records...)
				require.Equal(t, len(records) > 0, g.Changes() > before)
				for i := range shards {
					for len(shards[i]) > 0 && shards[i][0].release {
						shards[i] = shards[i][1:]
					}
				}
			}
			require.InDelta(t, float64(used(shards...))/float64(set.Shards*set.ShardSize), g.Fill(), 1e-9, "seed %d", seed)
		}
	}
}

func TestLimits(t *testing.T) {
	for _, set := range []Settings{{Shards: -1}, {Shards: 1, ShardSize: cellSize - 1}, {Shards: 1, ShardSize: MaxShardSize + cellSize}} {
		_, _, err := Open(set)
		require.Error(t, err)
	}
	g := open(t, memfs.New(1), oneShard(2000)).nearWraparound(newRand(1))
	require.ErrorIs(t, g.Put(t.Context(), 0, sized(1, 2001)), ErrTooLarge)
	require.ErrorIs(t, g.TryPut(0, &Entry{Key: strings.Repeat("k", MaxKey+1)}), ErrTooLarge)
	g.put(sized(1, 2000))
	require.Equal(t, []int{1}, ids(g.kill().drain()), "a record may fill its shard")
}

func TestPutAllocatesNothing(t *testing.T) {
	for name, set := range map[string]Settings{
		"memory": {},
		"crash":  {FS: vfs.OS{}, Dir: t.TempDir()},
		"power":  {FS: vfs.OS{}, Dir: t.TempDir(), SyncPuts: true},
	} {
		set.Shards, set.ShardSize = 2, 4096
		r, _, err := Open(set)
		require.NoError(t, err)
		_, err = r.Repair(math.MaxInt64)
		require.NoError(t, err)
		e, release := entry(1, 700), func(record Record) { r.Release(record) }
		require.Zero(t, testing.AllocsPerRun(50, func() {
			if err := r.Put(t.Context(), r.Affinity(), e); err != nil {
				t.Error(err)
			}
			r.Drain(release)
		}), name)
		require.NoError(t, r.CloseMirrors())
	}
}

func TestDrainStepsOverASlowMirrorWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, memfs.New(1), oneShard(16))
		resume := g.disk.Hang(memfs.Write)
		slow := g.goPut(sized(1, 2))
		synctest.Wait()
		g.disk.SetHook(nil)
		g.put(sized(2, 2))
		require.Equal(t, []int{2}, ids(g.drain()))
		require.False(t, g.Drained())

		require.True(t, g.Arm(1<<20))
		g.woken()
		resume()
		require.NoError(t, <-slow)
		require.True(t, g.woken(), "a record that was passed over does not wait for more to gather")
		require.False(t, g.Arm(0))
		g.put(sized(3, 2))
		require.Equal(t, []int{1, 3}, ids(g.drain()))
		require.True(t, g.Drained())
	})
}
