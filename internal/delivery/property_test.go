package delivery_test

import (
	"flag"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

var seeds = flag.Int("seeds", 100, "how many random histories to run")

// The harness checks at every step that no item is settled twice, or given up without a witness.
func TestRandomHistories(t *testing.T) {
	for seed := range *seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			l := randomLane(t, random)
			for range 1 + random.IntN(8) {
				length := time.Duration(1+random.IntN(300)) * time.Second
				l.add(random.IntN(2)*random.IntN(150), 1<<random.IntN(7))
				if len(l.arrivals) == 0 && random.IntN(2) == 0 {
					l.stream(1+random.IntN(20), length/time.Duration(1+random.IntN(100)), length)
				}
				l.backend = randomBackend(random, len(l.items))
				l.run(length)
				if pieces := l.Pieces(); len(pieces) > 0 {
					if p := pieces[random.IntN(len(pieces))]; !p.Sending() {
						l.cut(p, otlpwire.Range{Lo: p.Lo + random.IntN(p.Items()), Hi: p.Hi})
					}
				}
			}

			l.backend, l.hold = healthy, nil
			l.run(time.Second) // for the replies that are on their way
			lost := l.counts[givenUp]
			l.drain(time.Hour)
			require.Equal(t, lost, l.counts[givenUp])
			require.Zero(t, l.Sending())

			l.add(1, 1)
			l.drain(time.Minute)
			require.False(t, l.Failing())
		})
	}
}

func randomLane(t *testing.T, random *rand.Rand) *lane {
	set := settings(random.IntN(2) == 0)
	set.Senders, set.Divisible = 1+random.IntN(senders), random.IntN(5) > 0
	l := newLane(t, set)
	l.noDisk = random.IntN(4) == 0
	l.latency = func() time.Duration { return time.Duration(1+random.IntN(200)) * time.Millisecond }
	l.hold = func(p *piece) bool {
		if random.IntN(50) > 0 {
			return false
		}
		l.Return(p, l.clock().Add(time.Duration(random.IntN(3))*time.Second))
		return true
	}
	return l
}

// randomBackend has up to three faults.
func randomBackend(random *rand.Rand, items int) backend {
	b := healthy
	for range random.IntN(4) {
		verdict, n, rest := failures[random.IntN(len(failures))], random.IntN(items+1), b
		switch random.IntN(7) {
		case 0:
			b = b.when(verdict, always)
		case 1:
			b = b.when(verdict, func(request) bool { return random.IntN(2+n%10) == 0 })
		case 2:
			b = b.when(verdict, holding(n))
		case 3:
			b = b.when(verdict, func(r request) bool { return r.lo < n })
		case 4:
			b = b.when(verdict, over(itemSize<<(n%6)))
		case 5:
			b = func(r request) reply.Outcome {
				out := rest(r)
				if failed(request{outcome: out}) {
					out.RetryAfter = time.Duration(random.IntN(10)) * time.Second
				}
				return out
			}
		default:
			b = func(r request) reply.Outcome {
				if lo := random.IntN(3 * (r.hi - r.lo)); lo < r.hi-r.lo {
					return reply.Outcome{Verdict: verdict, Remaining: []otlpwire.Range{{Lo: lo, Hi: lo + 1 + random.IntN(r.hi-r.lo-lo)}}}
				}
				return rest(r)
			}
		}
	}
	return b
}
