package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/otelcarrier/carrier/internal/lane"
)

// waiters returns new lanes of one signal, named "a", "b" and "c".
func waiters() (a, b, c *handle) {
	shared := &senders{most: 4}
	named := func(name string) *handle {
		return &handle{Lane: lane.New(&lane.Rules{}, name, time.Time{}), senders: shared, folder: name}
	}
	return named("a"), named("b"), named("c")
}

// names takes lanes from a source until it has no more.
func names(next func() *handle) (all string) {
	for h := next(); h != nil; h = next() {
		all += h.folder
	}
	return all
}

func TestLinesAreServedInOrderOfArrival(t *testing.T) {
	for kind, need := range map[lineKind]lane.Needs{spareSender: lane.Sender, replayTurn: lane.ReplayTurn, worker: lane.Worker, diskWorker: lane.DiskWorker} {
		var s scheduler
		a, b, c := waiters()
		line, wants := s.line(a.senders, kind), &lane.Plan{Needs: need}
		first := func() *handle { return line.first(kind) }

		for _, h := range []*handle{b, a, c, b} {
			s.await(h, wants)
		}
		assert.Equal(t, "bac", names(first), "a lane that asks again keeps its one place")

		for _, h := range []*handle{a, b, c} {
			s.await(h, wants)
		}
		s.await(b, &lane.Plan{})
		s.await(first(), wants)
		assert.Equal(t, "ca", names(first), "one that was served goes to the back, and one that lost interest is passed over")
	}
}

func TestLanesStepWhenTouchedOrDue(t *testing.T) {
	var s scheduler
	a, b, c := waiters()
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	stepsAt := func(second int64) string {
		return names(func() *handle {
			h := s.next(at(second))
			if h != nil {
				h.touched = false
				s.await(h, &lane.Plan{})
			}
			return h
		})
	}
	s.await(a, &lane.Plan{WakeAt: at(1)})
	s.await(b, &lane.Plan{WakeAt: at(3)})
	s.await(c, &lane.Plan{WakeAt: at(2)})
	s.await(a, &lane.Plan{WakeAt: at(4)})
	assert.Empty(t, stepsAt(1), "a new plan replaces the old time")
	assert.Equal(t, "cb", stepsAt(3))

	s.touch(c)
	s.touch(a)
	s.touch(c)
	assert.Equal(t, "ca", stepsAt(3))
	assert.Empty(t, stepsAt(9))
}

func TestLineForDiskSpace(t *testing.T) {
	var s scheduler
	a, b, c := waiters()
	c.shut = true
	s.await(b, &lane.Plan{Room: 700})
	s.await(c, &lane.Plan{})
	s.await(a, &lane.Plan{Room: 500})

	for _, want := range []string{"bca", "bc"} {
		offered := ""
		s.serveRoom(func(h *handle) {
			offered += h.folder
			if h == a {
				s.await(a, &lane.Plan{})
			}
		})
		assert.Equal(t, want, offered)
	}
}

func TestFreeSenders(t *testing.T) {
	for name, c := range map[string]struct {
		busy, probes int
		want         [moreProbes + 1]int // firstProbe, keptSender, spareSender, moreProbes
	}{
		"all are free":             {0, 0, [...]int{1, 1, 6, 4}},
		"failing lanes have half":  {4, 4, [...]int{0, 1, 2, 0}},
		"only kept ones are free":  {6, 0, [...]int{1, 1, 0, 0}},
		"one of those is probing":  {7, 1, [...]int{0, 1, 0, 0}},
		"every sender is occupied": {8, 0, [...]int{0, 0, 0, 0}},
	} {
		s := senders{most: 8, kept: 2, busy: c.busy, probes: c.probes}
		for kind, want := range c.want {
			assert.Equal(t, want, max(s.free(lineKind(kind)), 0), "%s, line %d", name, kind)
		}
	}
}
