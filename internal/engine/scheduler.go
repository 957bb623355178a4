package engine

import (
	"container/heap"
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/lane"
)

// scheduler knows which lanes are to take a step. A lane takes one if it was touched, if the time in its
// plan has come, or if it is first in line for something that is free. So a lane that only waits costs
// nothing, and no lane or signal can keep a shared thing from the others.
type scheduler struct {
	touched []*handle
	alarms  alarms
	lines   [lineKinds]line // but for the senders', which each signal has for itself
	room    []*handle       // lanes that wait for disk space, for a spill or for their gate
}

// lineKind says what a line waits for. Lines are served in this order.
type lineKind uint8

const (
	firstProbe  lineKind = iota // any sender, while no failing lane has one
	keptSender                  // any sender, for a lane that has been delivering and has none
	spareSender                 // one beyond those kept
	moreProbes                  // the same, while failing lanes have under half of the senders
	replayTurn
	worker
	diskWorker
	lineKinds
)

// line is lanes in the order in which they asked.
type line []*handle

// waits is what a lane's next step waits for.
type waits struct {
	touched bool
	wakeAt  time.Time // zero unless it is among the alarms
	alarm   int       // its index there
	wants   [lineKinds]bool
	inLine  [lineKinds]bool // a lane keeps its place through steps that it takes for other reasons

	room       int64 // the disk space that its spill lacks
	shut       bool  // its gate is
	inRoomLine bool
}

// senders is one signal's count of requests in flight. With several tenants, some senders
// are kept for lanes that have been delivering, so that those whose requests hang cannot hold them all.
type senders struct {
	most, kept   int
	busy, probes int
	lines        [moreProbes + 1]line
}

func (s *senders) free(kind lineKind) int {
	switch spare := s.most - s.kept - s.busy; {
	case kind == keptSender, kind == firstProbe && s.probes == 0:
		return min(s.most-s.busy, 1)
	case kind == spareSender:
		return spare
	case kind == moreProbes:
		return min(spare, s.most/2-s.probes)
	}
	return 0
}

// senderLines returns the lines from which a lane may get its next sender.
func (h *handle) senderLines() []lineKind {
	switch {
	case h.use.Senders > 0 || h.senders.kept == 0:
		return []lineKind{spareSender}
	case h.Proven():
		return []lineKind{keptSender, spareSender}
	case h.unwell():
		return []lineKind{firstProbe, moreProbes}
	}
	return []lineKind{spareSender}
}

func (h *handle) unwell() bool { return !h.Proven() && !h.Trouble().Since.IsZero() }

func (h *handle) freeSenders() (n int) {
	for _, kind := range h.senderLines() {
		n = max(n, h.senders.free(kind))
	}
	return n
}

func (s *scheduler) line(own *senders, kind lineKind) *line {
	if kind <= moreProbes {
		return &own.lines[kind]
	}
	return &s.lines[kind]
}

// touch has a lane step, because something about it has changed.
func (s *scheduler) touch(h *handle) {
	if !h.touched {
		h.touched = true
		s.touched = append(s.touched, h)
	}
}

// await replaces what a lane waits for with what its plan says.
func (s *scheduler) await(h *handle, plan *lane.Plan) {
	if !h.wakeAt.Equal(plan.WakeAt) {
		if !h.wakeAt.IsZero() {
			heap.Remove(&s.alarms, h.alarm)
		}
		h.wakeAt = plan.WakeAt
		if !h.wakeAt.IsZero() {
			heap.Push(&s.alarms, h)
		}
	}
	h.wants = [lineKinds]bool{
		replayTurn: plan.Needs&lane.ReplayTurn != 0, worker: plan.Needs&lane.Worker != 0, diskWorker: plan.Needs&lane.DiskWorker != 0,
	}
	for _, kind := range h.senderLines() {
		h.wants[kind] = plan.Needs&lane.Sender != 0
	}
	for kind := range lineKinds {
		if line := s.line(h.senders, kind); h.wants[kind] && !h.inLine[kind] {
			h.inLine[kind] = true
			*line = append(*line, h)
		}
	}
	h.room = plan.Room
	if (h.room > 0 || h.shut) && !h.inRoomLine {
		h.inRoomLine = true
		s.room = append(s.room, h)
	}
}

// first takes the first lane that still wants what a line waits for, or returns nil.
func (l *line) first(kind lineKind) *handle {
	for len(*l) > 0 {
		h := (*l)[0]
		*l = (*l)[1:]
		h.inLine[kind] = false
		if h.wants[kind] {
			return h
		}
	}
	return nil
}

// next returns a lane whose time has come or that was touched, or nil.
func (s *scheduler) next(now time.Time) *handle {
	if len(s.alarms) > 0 && !s.alarms[0].wakeAt.After(now) {
		return s.alarms[0]
	}
	for len(s.touched) > 0 {
		h := s.touched[0]
		s.touched = s.touched[1:]
		if h.touched {
			return h
		}
	}
	return nil
}

// serveRoom offers each lane that waits for disk space to a function, first come first.
func (s *scheduler) serveRoom(offer func(*handle)) {
	for i := 0; i < len(s.room); i++ { //nolint:intrange // the line can grow
		offer(s.room[i])
	}
	s.room = slices.DeleteFunc(s.room, func(h *handle) bool {
		h.inRoomLine = h.room > 0 || h.shut
		return !h.inRoomLine
	})
}

// alarms is a heap of the lanes that wait for a time.
type alarms []*handle

func (a *alarms) Len() int           { return len(*a) }
func (a *alarms) Less(i, j int) bool { return (*a)[i].wakeAt.Before((*a)[j].wakeAt) }

func (a *alarms) Swap(i, j int) {
	s := *a
	s[i], s[j] = s[j], s[i]
	s[i].alarm, s[j].alarm = i, j
}

func (a *alarms) Push(x any) {
	h, _ := x.(*handle)
	h.alarm, *a = len(*a), append(*a, h)
}

func (a *alarms) Pop() any {
	h := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return h
}
