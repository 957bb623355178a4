package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// withRelay gives the clients and the destination one codec.
func withRelay(r *rig) {
	withFullBatches(r)
	r.set.MaxDiskSize = 1024 * mib
	r.wire.Codec, r.stored.Codec, r.clients.Codec = otlpwire.Zstd, otlpwire.Zstd, otlpwire.Zstd
}

// relay puts requests of 40 KB and 40 items, each after a pause.
func (r *rig) relay(requests int, pause time.Duration) {
	for range requests {
		require.NoError(r, r.put(logsLane, 40, 1000))
		r.pass(pause)
	}
}

// deliveredSizes waits for all to arrive, and returns the number of items in each delivery.
func (r *rig) deliveredSizes() (sizes []int) {
	r.awaitEmpty()
	require.Empty(r, r.missing())
	for _, d := range r.deliveries {
		sizes = append(sizes, len(d.ids))
	}
	return sizes
}

func TestWhichRequestsKeepTheirCompression(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*rig)
		size   int
		want   []int
	}{
		"large":         {func(*rig) {}, 1000, []int{40, 40, 40}},
		"small":         {func(*rig) {}, 300, []int{120}},
		"another codec": {func(r *rig) { r.clients.Codec = otlpwire.Gzip }, 1000, []int{120}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				for range 3 {
					require.NoError(r, r.put(logsLane, 40, c.size))
				}
				assert.Equal(r, c.want, r.deliveredSizes())
			}, withRelay, c.change)
		})
	}
}

func TestACompressedRequestIsSentAtOnce(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		for sent := range 3 {
			r.relay(1, time.Millisecond)
			assert.Equal(r, sent+1, r.requestCount())
		}
	}, withRelay)
}

func TestACompressedRequestWaitsForNoReplyLongerThanAFlush(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.relay(20, time.Millisecond) // lets several requests fly at once
		r.answer(hung)
		r.relay(2, time.Millisecond)
		r.pass(r.set.FlushTimeout)
		assert.Equal(r, 22, r.requestCount())
	}, withRelay)
}

// Each case offers 1,000 requests a second.
func TestCompressedRequestsAreMergedOnlyToKeepUp(t *testing.T) {
	skipUnderRace(t)
	t.Parallel()
	throttled := func() behaviour {
		var next time.Time
		return func(request) (reply.Outcome, time.Duration) {
			if time.Now().Before(next) {
				return reply.Outcome{Verdict: reply.Unavailable, RetryAfter: time.Until(next)}, time.Millisecond
			}
			next = time.Now().Add(10 * time.Millisecond)
			return reply.Outcome{}, time.Millisecond
		}
	}
	for name, c := range map[string]struct {
		order   Order
		backend behaviour
		merged  bool
	}{
		"near, and behind":     {Strict, slow(2 * time.Millisecond), false},
		"senders to spare":     {OldestFirst, slow(5 * time.Millisecond), false},
		"one round trip apart": {Strict, slow(5 * time.Millisecond), true},
		"far":                  {OldestFirst, slow(100 * time.Millisecond), true},
		"a limit on requests":  {OldestFirst, throttled(), true},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.answer(c.backend)
				r.relay(1200, time.Millisecond)
				took := r.awaitEmpty()
				assert.Equal(r, c.merged, slices.Max(r.deliveredSizes()) > 40)
				assert.Less(r, took, 1500*time.Millisecond)
			}, withRelay, withOrder(c.order))
		})
	}
}

func TestANearBackendThatTurnsSlowIsMergedForInTheEnd(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.relay(1, time.Second)
		r.answer(slow(time.Second))
		r.relay(20, time.Millisecond)
		assert.Equal(r, 40, slices.Max(r.deliveredSizes()))
		r.relay(20, time.Millisecond)
		assert.Greater(r, slices.Max(r.deliveredSizes()), 40)
	}, withRelay, withOrder(Strict))
}

func TestCompressedRecordsOutliveAChangeOfCodec(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(hung)
		r.relay(3, time.Millisecond)
		require.Empty(r, r.files(".seg"))
		r.crash(r.fs.Kill)
		r.wire.Codec, r.set.BatchSize = otlpwire.Gzip, 16*kib
		r.answer(nil)
		r.open()
		assert.LessOrEqual(r, slices.Max(r.deliveredSizes()), 16)
		r.requireInOrder()
	}, withRelay, withOrder(Strict))
}

func TestTheAppraiserFollowsWhatMergingSaves(t *testing.T) {
	t.Parallel()
	wire := otlpwire.Compression{Codec: otlpwire.Zstd}
	rules := lane.Rules{
		Codec:     wire.Codec,
		BatchSize: 16 * kib,
	}
	a := appraiser{wire: wire, rules: &rules}
	// kept offers requests that have some of their 5,000 bytes in common, and returns how many are kept.
	kept := func(requests, common int) (n int) {
		for i := range requests {
			payload := encode(otlpwire.Logs, [][]byte{itemBody(0, common), itemBody(1+i, 5000-common)})
			compressed := wire.Compress(otlpwire.Logs, payload)
			if a.keeps(otlpwire.Request{Signal: otlpwire.Logs, Bytes: payload, Items: 2, Codec: wire.Codec, Compressed: compressed}) {
				n++
			}
		}
		return n
	}
	assert.Equal(t, firstTrial, kept(trialInterval, 600), "merging saves an eighth")
	kept(trialMemory*trialInterval, 150)
	assert.Equal(t, trialInterval, kept(trialInterval, 150), "merging saves a thirtieth")
	rules.BatchItems = 1
	assert.Zero(t, kept(1, 150), "the request would have to be cut")
}
