package engine

import (
	"bytes"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

const (
	// A trial costs as much as about ten requests that are kept. The first spares a short burst.
	// One trial says little, so the next ones follow at intervals that double.
	trialInterval, firstTrial = 512, 32
	// trialMemory is about how many trials count.
	trialMemory = 8
	// Merging is worth its CPU if it saves more than this share of the bytes on the wire.
	worthwhileShare = 15
)

// appraiser decides whether a request keeps its client's compression. That saves most of its CPU, but
// each request then starts with an empty dictionary, which can take half as many bytes again for metrics.
// So now and then it tries what a request would add to a batch that ends in the request before it.
type appraiser struct {
	wire  otlpwire.Compression
	rules *lane.Rules

	seen   atomic.Uint64
	merges atomic.Bool

	mu           sync.Mutex
	previous     []byte
	kept, merged int // bytes, with older trials counting for less
}

func (a *appraiser) keeps(req otlpwire.Request) bool {
	r := a.rules
	if req.Codec == otlpwire.None || req.Codec != r.Codec ||
		len(req.Bytes) < r.LoneSize() || len(req.Bytes) > r.BatchSize || r.BatchItems > 0 && req.Items > r.BatchItems {
		return false
	}
	if pair := a.seen.Add(1) &^ 1; pair >= firstTrial && (pair%trialInterval == 0 || bits.OnesCount64(pair) == 1) {
		a.try(req)
	}
	return !a.merges.Load()
}

// try is called for two requests in a row, which may come in either order.
func (a *appraiser) try(req otlpwire.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.previous == nil {
		a.previous = bytes.Clone(req.Bytes)
		return
	}
	added := len(a.wire.Compress(req.Signal, a.previous, req.Bytes)) - len(a.wire.Compress(req.Signal, a.previous))
	a.previous, a.kept, a.merged = nil, a.kept-a.kept/trialMemory+len(req.Compressed), a.merged-a.merged/trialMemory+added
	a.merges.Store(a.kept-a.merged > a.kept/worthwhileShare)
}
