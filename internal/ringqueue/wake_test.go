package ringqueue

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestArm(t *testing.T) {
	g := open(t, nil, oneShard(32))
	require.True(t, g.Arm(0))
	g.put(sized(1, 2))
	require.True(t, g.woken())
	g.put(sized(2, 2))
	require.False(t, g.woken(), "one wake-up for each Arm")
	require.False(t, g.Arm(0), "records came between the drain and the arming")
	require.False(t, g.Arm(4*cellSize))

	g.drain()
	require.True(t, g.Arm(4*cellSize))
	g.put(sized(3, 2))
	require.False(t, g.woken())
	g.put(sized(4, 2))
	require.True(t, g.woken())

	finish := g.begin(sized(5, 2))
	require.False(t, g.Drain(func(Record) {}))
	require.True(t, g.Arm(16*cellSize))
	finish()
	require.True(t, g.woken(), "the claim that stopped the drain wakes the owner, however small")
}

func TestLargeRecordIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, nil, oneShard(8))
		g.put(sized(1, 2), sized(2, 2), sized(3, 2))
		held := g.drain()
		require.True(t, g.Arm(1<<20))
		require.False(t, g.Starved())

		large := g.goPut(sized(4, 8))
		synctest.Wait()
		require.True(t, g.woken())
		small := g.goPut(sized(5, 2))
		for _, r := range held {
			synctest.Wait()
			require.True(t, g.Starved())
			require.ErrorIs(t, g.TryPut(0, sized(6, 2)), ErrFull, "the free space is spoken for")
			g.Release(r)
		}
		require.NoError(t, <-large)
		held = g.drain()
		require.Equal(t, []int{4}, ids(held))
		g.Release(held...)
		require.NoError(t, <-small)
		require.False(t, g.Starved())
	})
}

func TestWaitEndsWithItsContextOrTheRing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, nil, oneShard(8))
		finish := g.begin(sized(1, 4))
		tooLate := errors.New("too late")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, tooLate)
		defer cancel()
		require.ErrorIs(t, g.Put(ctx, 0, sized(2, 6)), tooLate)
		require.False(t, g.Starved())
		g.put(sized(3, 4))

		first, second := g.goPut(sized(4, 2)), g.goPut(sized(5, 2))
		synctest.Wait()
		require.ErrorIs(t, g.Put(ctx, 0, sized(6, 2)), tooLate, "further back in the line too")
		g.Close()
		g.Close()
		require.ErrorIs(t, g.TryPut(0, sized(7, 2)), ErrClosed)
		require.ErrorIs(t, <-first, ErrClosed)
		require.ErrorIs(t, <-second, ErrClosed)

		require.Empty(t, g.drain())
		require.False(t, g.Drained())
		finish()
		require.Equal(t, []int{1, 3}, ids(g.drain()))
		require.True(t, g.Drained())
	})
}

// The owner here sleeps only on Wake, so a lost wake-up on either side is a deadlock, which
// synctest reports. It releases only what Starved makes it evict, and lags now and then.
func TestHundredsOfBlockedCallersAllProgress(t *testing.T) {
	const callers, each = 300, 5
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			rng := newRand(seed)
			g := open(t, sometimesDisk(seed), Settings{Shards: 1 + rng.IntN(3), ShardSize: 32 * cellSize}).nearWraparound(rng)
			var accepted [callers * each]atomic.Bool
			var producers sync.WaitGroup
			for caller := range callers {
				producers.Go(func() {
					rng := newRand(seed<<32 | uint64(caller))
					for id := caller * each; id < (caller+1)*each; id++ {
						ctx, cancel := context.WithCancel(t.Context())
						if caller%3 > 0 {
							time.AfterFunc(time.Duration(1+rng.IntN(20))*time.Millisecond, cancel)
						}
						err := g.Put(ctx, g.Affinity(), sized(id, 2+rng.IntN(31)))
						assert.True(t, err == nil || ctx.Err() != nil, "%v", err)
						accepted[id].Store(err == nil)
						cancel()
					}
				})
			}
			done := make(chan struct{})
			go func() { producers.Wait(); close(done) }()

			seen := map[int]int{}
			var held []Record
			for finished := false; !finished; {
				gather := rng.IntN(2) * 8 * cellSize
				if g.Starved() {
					gather = 0 // what must go next is still being written
				}
				if g.Arm(gather) {
					select {
					case <-g.wake:
					case <-done:
						finished = true
					}
				}
				if rng.IntN(4) == 0 {
					<-time.After(time.Millisecond)
				}
				g.Drain(func(r Record) { held, seen[identify(r)] = append(held, r), seen[identify(r)]+1 })
				for len(held) > 0 && g.Starved() {
					g.Release(held[0])
					held = held[1:]
				}
			}
			for id := range accepted {
				require.Equal(t, accepted[id].Load(), seen[id] == 1, "seed %d, record %d", seed, id)
				require.Less(t, seen[id], 2)
			}
		})
	}
}

// Each side sleeps after every record, which is when a wake-up is most easily lost.
func TestPingPong(t *testing.T) {
	for seed := range uint64(2) {
		synctest.Test(t, func(t *testing.T) {
			const records = 5000
			g := open(t, sometimesDisk(seed), oneShard(3))
			go func() {
				for id := range records {
					assert.NoError(t, g.Put(t.Context(), 0, sized(id, 2)))
				}
			}()
			for next := 0; next < records; {
				if g.Arm(0) {
					<-g.wake
				}
				for _, r := range g.drain() {
					require.Equal(t, next, identify(r))
					g.Release(r)
					next++
				}
			}
		})
	}
}
