package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/otelcarrier/carrier/testbed/backend"
)

// A call is a request as a fault's judge sees it.
type call struct {
	items     []int
	size      int       // after decompression
	connected time.Time // when its connection was opened
}

// A judge says which of a call's items the backend stores, and how it answers: nil is success.
// It is called with the store locked.
type judge func(*store, call) (stored []int, answer *backend.Refusal)

// noAnswer is a judge's way to leave a request hanging.
var noAnswer = new(backend.Refusal)

// A store is the backend's side of one trial of a fault: what was sent to it, and what it holds.
type store struct {
	workload workload
	length   time.Duration // of the load
	began    time.Time

	mu        sync.Mutex
	random    *rand.Rand
	stored    []time.Duration // by item: when it was first stored, or 0
	newest    []int           // by source: its highest stored item
	writes    int             // of items, repeats included
	reordered int             // items first stored after a later request of their source
	sentBytes int64           // of every call, after decompression
	badCalls  int             // that held a bad item
	// Of the calls in the last sixth of the load:
	lateCalls, lateItems int
}

func newStore(w workload, length time.Duration, items int, seed uint64) *store {
	return &store{
		workload: w, length: length, began: time.Now(), random: rand.New(rand.NewPCG(seed, 1)),
		stored: make([]time.Duration, items), newest: make([]int, w.sources),
	}
}

// progress runs from 0 at the start of the load to 1 at its end, and on.
func (s *store) progress() float64 { return float64(time.Since(s.began)) / float64(s.length) }

// isBad reports whether the backend will never take an item.
func (s *store) isBad(item int) bool {
	return s.workload.fault.bad != nil && s.workload.fault.bad(s, item)
}

// rule judges a request half way through its round trip, so that a sender can die between the write and the answer.
func (s *store) rule(ctx context.Context, request backend.Request) *backend.Refusal {
	way := func() *backend.Refusal {
		return backend.Slow(time.Duration(float64(s.workload.latency)*(0.4+0.2*rand.Float64())))(ctx, request)
	}
	if gone := way(); gone != nil {
		return gone
	}
	answer := s.take(call{items: numbersIn(request.Body), size: request.Size, connected: request.Connected})
	if answer == noAnswer {
		return backend.Hang()(ctx, request)
	}
	way()
	return answer
}

func (s *store) take(c call) *backend.Refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sentBytes += int64(c.size)
	if slices.ContainsFunc(c.items, s.isBad) {
		s.badCalls++
	}
	if progress := s.progress(); progress > 5.0/6 && progress <= 1 {
		s.lateCalls++
		s.lateItems += len(c.items)
	}

	stored, answer := s.workload.fault.judge(s, c)
	s.writes += len(stored)
	now := max(1, time.Since(s.began))
	for _, item := range stored {
		if s.stored[item] == 0 {
			s.stored[item] = now
			if s.isOvertaken(item) {
				s.reordered++
			}
		}
		source := s.workload.sourceOf(item)
		s.newest[source] = max(s.newest[source], item)
	}
	return answer
}

// isOvertaken reports whether the store holds an item from a later request of this item's source.
func (s *store) isOvertaken(item int) bool {
	w := s.workload
	return w.requestOf(item) < w.requestOf(s.newest[w.sourceOf(item)])
}

func takeAll(_ *store, c call) ([]int, *backend.Refusal) { return c.items, nil }

// refuseIf refuses a call whole, or takes it whole.
func refuseIf(condition func(*store, call) bool, answer *backend.Refusal) judge {
	return func(s *store, c call) ([]int, *backend.Refusal) {
		if condition(s, c) {
			return nil, answer
		}
		return c.items, nil
	}
}

func holdsBad(s *store, c call) bool { return slices.ContainsFunc(c.items, s.isBad) }

// refuseItems stores the items that it does not refuse, and answers with an error if there are others.
func refuseItems(refused func(*store, int) bool, answer *backend.Refusal) judge {
	return func(s *store, c call) ([]int, *backend.Refusal) {
		stored := slices.DeleteFunc(slices.Clone(c.items), func(item int) bool { return refused(s, item) })
		if len(stored) < len(c.items) {
			return stored, answer
		}
		return stored, nil
	}
}

// until lets one judge decide for a share of the load's time, and another after it.
func until(share float64, first, then judge) judge {
	return func(s *store, c call) ([]int, *backend.Refusal) {
		if s.progress() < share {
			return first(s, c)
		}
		return then(s, c)
	}
}

func refuseAll(answer *backend.Refusal) judge {
	return func(*store, call) ([]int, *backend.Refusal) { return nil, answer }
}

func atRandom(chance float64, answer *backend.Refusal) judge {
	return refuseIf(func(s *store, _ call) bool { return s.random.Float64() < chance }, answer)
}
