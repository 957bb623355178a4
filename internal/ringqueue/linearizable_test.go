package ringqueue

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// The calls of a history, each with its result.
type (
	putCall struct {
		id, cells int
		err       error
	}
	drainCall struct {
		ids      []int
		complete bool
	}
	releaseCall struct{ id int }
	closeCall   struct{}
)

// queueState is a bounded queue whose space comes back from the head only.
type queueState struct {
	records []queued
	closed  bool
}

type queued struct {
	id, cells         int
	drained, released bool
}

// queueModel specifies one shard. With a mirror, a drain may pass over records that are being written.
func queueModel(capacity int, mirrored bool) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return queueState{} },
		Equal: func(a, b any) bool {
			return a.(queueState).closed == b.(queueState).closed && slices.Equal(a.(queueState).records, b.(queueState).records)
		},
		Step: func(state, call, _ any) (bool, any) {
			q := state.(queueState)
			q.records = slices.Clone(q.records)
			switch call := call.(type) {
			case putCall:
				used := call.cells
				for _, r := range q.records {
					used += r.cells
				}
				switch {
				case q.closed:
					return errors.Is(call.err, ErrClosed), q
				case used > capacity:
					return errors.Is(call.err, ErrFull), q
				}
				q.records = append(q.records, queued{id: call.id, cells: call.cells})
				return call.err == nil, q
			case drainCall:
				for i, r := range q.records {
					if len(call.ids) > 0 && r.id == call.ids[0] && !r.drained {
						q.records[i].drained, call.ids = true, call.ids[1:]
					} else if !r.drained && !mirrored {
						return len(call.ids) == 0 && !call.complete, q
					}
				}
				return len(call.ids) == 0, q
			case releaseCall:
				i := slices.IndexFunc(q.records, func(r queued) bool { return r.id == call.id })
				if i < 0 {
					return false, q
				}
				for q.records[i].released = true; len(q.records) > 0 && q.records[0].released; {
					q.records = q.records[1:]
				}
			case closeCall:
				q.closed = true
			}
			return true, q
		},
	}
}

type history struct {
	clock atomic.Int64
	mu    sync.Mutex
	calls []porcupine.Operation
}

func (h *history) record(run func() (call any)) {
	began := h.clock.Add(1)
	h.add(began, run())
}

func (h *history) add(began int64, call any) {
	ended := h.clock.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, porcupine.Operation{Input: call, Call: began, Return: ended})
}

// yield makes each disk operation a place where goroutines change turns.
func yield(memfs.Kind, string) error {
	runtime.Gosched()
	return nil
}

func TestShardIsLinearizable(t *testing.T) {
	const capacity, producers, each = 9, 4, 12
	for seed := range uint64(400) {
		rng := newRand(seed)
		g := open(t, sometimesDisk(seed), oneShard(capacity)).nearWraparound(rng)
		if g.disk != nil {
			g.disk.SetHook(yield)
		}
		// TryPut also fails on behalf of a waiting Put, so a history has only one of the two.
		waits := seed%4 >= 2
		var h history
		var running, accepted atomic.Int32
		running.Store(producers)
		for producer := range producers {
			go func() {
				defer running.Add(-1)
				for id := producer * each; id < (producer+1)*each; id++ {
					h.record(func() any {
						call := putCall{id: id, cells: 2 + id%3}
						if waits {
							call.err = g.Put(t.Context(), 0, sized(id, call.cells))
						} else {
							call.err = g.TryPut(0, sized(id, call.cells))
						}
						if call.err == nil {
							accepted.Add(1)
						}
						return call
					})
					runtime.Gosched()
				}
			}()
		}

		var held []Record
		var latest [producers]int
		drained, closeAfter := 0, rng.IntN(2*producers*each)
		for last := false; !last; runtime.Gosched() {
			last = running.Load() == 0
			var call drainCall
			began := h.clock.Add(1)
			call.complete = g.Drain(func(r Record) { held, call.ids = append(held, r), append(call.ids, identify(r)) })
			for _, id := range call.ids {
				require.GreaterOrEqual(t, id, latest[id/each], "seed %d: a producer's records keep their order", seed)
				latest[id/each] = id
			}
			if len(call.ids) > 0 || rng.IntN(8) == 0 {
				h.add(began, call)
			}
			if drained += len(call.ids); drained > closeAfter {
				h.record(func() any { g.Close(); return closeCall{} })
				closeAfter = producers * each
			}
			for len(held) > 0 && (g.Starved() || rng.IntN(2) == 0) {
				i := rng.IntN(len(held))
				h.record(func() any {
					defer g.Release(held[i])
					return releaseCall{identify(held[i])}
				})
				held = slices.Delete(held, i, i+1)
			}
		}
		require.EqualValues(t, accepted.Load(), drained, "seed %d", seed)
		require.True(t, porcupine.CheckOperations(queueModel(capacity, g.disk != nil), h.calls), "seed %d", seed)
	}
}
