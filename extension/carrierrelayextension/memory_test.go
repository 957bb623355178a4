package carrierrelayextension

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

const mib = 1 << 20

// exhaust returns claims that hold all the memory for first buffers.
func exhaust(t *testing.T, m *memory) (claims []*claim) {
	t.Helper()
	for range entryBytes / mib {
		c := m.newClaim(t.Context())
		require.NoError(t, c.take(mib))
		claims = append(claims, c)
	}
	return claims
}

func TestMemoryIsBoundedAndEveryRequestFinishes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const largest = 20 * mib
		m := newMemory()
		var (
			held     atomic.Int64
			requests sync.WaitGroup
		)
		for seed := range uint64(1000) {
			requests.Go(func() {
				random, c, own := rand.New(rand.NewPCG(seed, 0)), m.newClaim(t.Context()), int64(0)
				for _, size := range []int64{firstStep, 4 * mib, largest - 5*mib}[:1+random.IntN(3)] {
					size = 1 + random.Int64N(size)
					assert.NoError(t, c.take(size))
					own += size
					assert.LessOrEqual(t, held.Add(size), entryBytes+growthBytes+largest)
					time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
				}
				assert.NoError(t, c.ctx.Err(), "a request that makes progress is not evicted")
				held.Add(-own)
				c.release()
			})
		}
		requests.Wait()
		assert.True(t, m.entry.TryAcquire(entryBytes) && m.growth.TryAcquire(growthBytes) && m.overdraft.TryAcquire(1))
		assert.Zero(t, m.holders.Len())
	})
}

func TestOnlyTheStalledAreEvictedAndOnlyForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		claims := exhaust(t, m)
		stalled, moving := claims[0], claims[1:]
		context.AfterFunc(stalled.ctx, stalled.release)
		time.Sleep(10 * patience)
		require.NoError(t, stalled.ctx.Err())

		for _, c := range moving {
			require.NoError(t, c.take(1))
		}
		require.NoError(t, m.newClaim(t.Context()).take(mib))
		assert.ErrorIs(t, context.Cause(stalled.ctx), errEvicted)
		time.Sleep(10 * patience)
		for _, c := range moving {
			assert.NoError(t, c.ctx.Err())
		}
	})
}

// slowClient sends 64 KiB every 200 ms.
type slowClient struct{}

func (slowClient) Read(p []byte) (int, error) {
	time.Sleep(200 * time.Millisecond)
	return min(len(p), 64<<10), nil
}

func TestSlowClientsWithLargeRequestsAllFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		var requests sync.WaitGroup
		for range growthBytes / mib {
			requests.Go(func() {
				c := m.newClaim(t.Context())
				defer c.release()
				_, err := c.receive(io.LimitReader(slowClient{}, 3*mib), 3*mib, 4*mib, func() {})
				assert.NoError(t, errors.Join(err, context.Cause(c.ctx)))
			})
		}
		requests.Wait()
	})
}

func TestTheLineForMemoryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		exhaust(t, m)
		ctx, leave := context.WithCancel(t.Context())
		for range maxWaiting {
			go func() { assert.ErrorIs(t, m.newClaim(ctx).take(1), context.Canceled) }()
		}
		synctest.Wait()
		assert.ErrorIs(t, m.newClaim(ctx).take(1), errCrowded)
		leave()
	})
}

func TestAnnouncingASizeHoldsLittle(t *testing.T) {
	c := newMemory().newClaim(t.Context())
	_, err := c.readAll(io.LimitReader(rand.NewChaCha8([32]byte{}), 100), 20*mib, 20*mib)
	require.NoError(t, err)
	assert.EqualValues(t, firstStep, c.entry+c.growth)
}

// upload receives a request of 4 MiB in the background. Its client sends the first part, and then nothing.
func upload(ctx context.Context, m *memory, part io.Reader) {
	silence, end := io.Pipe()
	context.AfterFunc(ctx, func() { _ = end.Close() })
	go func() {
		c := m.newClaim(ctx)
		defer c.release()
		_, _ = c.receive(io.MultiReader(part, silence), 4*mib-1, 4*mib, func() { _ = silence.Close() })
	}()
	synctest.Wait()
}

// timeToServe returns how long a small compressed request waits for its two buffers.
func timeToServe(t *testing.T, m *memory, inflated int64) time.Duration {
	t.Helper()
	began, c := time.Now(), m.newClaim(t.Context())
	defer c.release()
	require.NoError(t, errors.Join(c.take(minBuffer), c.take(inflated)))
	return time.Since(began)
}

func TestClientsThatStallMidwayGiveWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		require.True(t, m.growth.TryAcquire(growthBytes-4*mib))
		for range 2 { // the rest of growth, and the overdraft
			upload(t.Context(), m, io.LimitReader(rand.NewChaCha8([32]byte{}), mib))
		}
		assert.Less(t, timeToServe(t, m, entryBytes), patience+time.Second)
	})
}

func TestSlowUploadsDoNotHoldUpInflating(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		require.True(t, m.growth.TryAcquire(growthBytes-4*mib))
		for range 2 {
			upload(t.Context(), m, io.LimitReader(rand.NewChaCha8([32]byte{}), mib))
		}
		assert.Zero(t, timeToServe(t, m, mib))
	})
}

func TestATenantWithAFullQueueDoesNotHoldUpTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory()
		put := m.watch(func(ctx context.Context, _ otlpwire.Request) error {
			blockTimeout, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			<-blockTimeout.Done()
			return blockTimeout.Err()
		})
		var blocked sync.WaitGroup
		for range 1000 {
			blocked.Go(func() {
				c := m.newClaim(t.Context())
				defer c.release()
				assert.NoError(t, c.take(firstStep))
				assert.Error(t, put(c.ctx, otlpwire.Request{}))
			})
		}
		synctest.Wait()
		assert.Less(t, timeToServe(t, m, minBuffer), 3*patience)
		blocked.Wait()

		// Once the line has cleared, requests get their full time again.
		time.Sleep(patience)
		claims := exhaust(t, m)
		time.AfterFunc(patience/2, claims[0].release)
		timeToServe(t, m, 0)
		assert.NoError(t, claims[1].ctx.Err())
	})
}
