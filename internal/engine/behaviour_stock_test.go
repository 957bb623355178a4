package engine

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/collector/config/configretry"

	"github.com/otelcarrier/carrier/internal/reply"
)

// The defaults of the Collector's exporterhelper.
const (
	stockConsumers = 10
	stockQueueSize = 1000
	stockTimeout   = 5 * time.Second
)

// runStock puts a model of the stock exporter without batching through a case. It is never killed.
func runStock(t *testing.T, l load, b backendCase, seed uint64) (result figures) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, l, b, seed)
		ctx, stop := context.WithTimeout(t.Context(), l.lasts+b.horizon())
		defer stop()
		queue := make(chan *call, stockQueueSize)
		var consumers sync.WaitGroup
		for i := range uint64(stockConsumers) {
			consumers.Go(func() {
				jitter := rand.New(rand.NewPCG(seed, i))
				for c := range queue {
					exportAsStock(ctx, s, c, jitter)
				}
			})
		}
		s.sendLoad(func(c *call, _ []byte) bool {
			select {
			case queue <- c:
				return true
			default:
				return false
			}
		}, nil)
		close(queue)
		consumers.Wait()
		result = s.snapshot()
	})
	return result
}

// exportAsStock drops a request at a permanent error, and holds its consumer while it retries any other.
func exportAsStock(ctx context.Context, s *site, c *call, jitter *rand.Rand) {
	retry := configretry.NewDefaultBackOffConfig()
	giveUpAt := time.Now().Add(retry.MaxElapsedTime)
	for interval := retry.InitialInterval; ctx.Err() == nil; interval = min(time.Duration(float64(interval)*retry.Multiplier), retry.MaxInterval) {
		attempt, cancel := context.WithTimeout(ctx, stockTimeout)
		out := s.serve(attempt, c)
		cancel()
		if out.Verdict != reply.Unreachable && out.Verdict != reply.Unavailable && out.Verdict != reply.TimedOut {
			return
		}
		pause := max(time.Duration(float64(interval)*(1+retry.RandomizationFactor*(2*jitter.Float64()-1))), out.RetryAfter)
		if time.Until(giveUpAt) < pause || !sleepUnlessDone(ctx, pause) {
			return
		}
	}
}
