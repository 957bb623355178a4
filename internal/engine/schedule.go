package engine

import (
	"container/heap"
	"runtime"
	"time"
)

// A lane takes a step for one of three reasons: it was touched, a time that it named has come,
// or it is first in line for a resource that is free. So a pass costs nothing for the lanes
// that only wait, and no lane or signal can keep a resource from the others.

// resource is something that lanes compete for. Lines are served in this order.
type resource uint8

const (
	probeSender resource = iota // any sender, while no failing lane has one
	anySender
	spareSender // one beyond those kept for tenants that are idle and well
	replayTurn  // under replay_rate_limit
	sealer
	diskWorker
	diskRoom // never free: its whole line is touched when the room changes
	resources
)

// diskWorkers bounds the jobs, and so the threads and descriptors, that use lanes' logs.
const diskWorkers = 16

var sealers = runtime.GOMAXPROCS(0)

func (q *queue) free(r resource) bool {
	switch e := q.engine; r {
	case probeSender:
		return q.sending < e.set.Senders && q.probing == 0
	case anySender:
		return q.sending < e.set.Senders
	case spareSender:
		return q.sending < e.set.Senders-q.keptSenders
	case replayTurn:
		return !e.replayAt.After(e.now)
	case sealer:
		return e.sealing < sealers
	case diskWorker:
		return e.disk.jobs < diskWorkers
	default:
		return false
	}
}

// line returns the lanes that have asked for a resource, first come first. Each signal has its own senders.
func (q *queue) line(r resource) *[]*lane {
	if r <= spareSender {
		return &q.lines[r]
	}
	return &q.engine.lines[r]
}

// reasons is what a lane's next step waits for.
type reasons struct {
	touched bool
	wakeAt  time.Time // zero unless it is among the alarms
	alarm   int       // its index there
	wants   [resources]bool
	inLine  [resources]bool // a lane keeps its place through steps that it takes for other reasons
}

// touch has the lane step, because something about it has changed.
func (l *lane) touch() {
	if !l.touched {
		l.touched = true
		l.engine.touched = append(l.engine.touched, l)
	}
}

func (q *queue) touchLanes() {
	for _, l := range q.lanes {
		l.touch()
	}
}

// due reports whether a time has come, and if not, has the lane step when it does.
func (l *lane) due(t time.Time) bool {
	switch {
	case !t.After(l.engine.now):
		return true
	case l.wakeAt.IsZero():
		l.wakeAt = t
		heap.Push(&l.engine.alarms, l)
	case t.Before(l.wakeAt):
		l.wakeAt = t
		heap.Fix(&l.engine.alarms, l.alarm)
	}
	return false
}

// has reports whether a resource is free, and if not, has the lane step when it is.
func (l *lane) has(r resource) bool {
	free := l.queue.free(r)
	if !free {
		l.want(r)
	}
	return free
}

func (l *lane) want(r resource) {
	if line := l.queue.line(r); !l.inLine[r] {
		*line = append(*line, l)
	}
	l.wants[r], l.inLine[r] = true, true
}

// takeStep forgets what the lane waited for: its step says so again if it still does.
func (l *lane) takeStep() {
	if !l.wakeAt.IsZero() {
		heap.Remove(&l.engine.alarms, l.alarm)
	}
	l.touched, l.wants = true, [resources]bool{}
	l.step()
	l.touched = false
}

// stepLanes serves the lines first, so that a lane which has just given a resource back cannot jump them.
func (e *Engine) stepLanes() {
	for r := range diskRoom {
		for _, q := range e.queues {
			for line := q.line(r); len(*line) > 0 && q.free(r); {
				l := (*line)[0]
				*line, l.inLine[r] = (*line)[1:], false
				if l.wants[r] {
					l.takeStep()
				}
			}
		}
	}
	for len(e.alarms) > 0 && !e.alarms[0].wakeAt.After(e.now) {
		e.alarms[0].takeStep()
	}
	for len(e.touched) > 0 {
		l := e.touched[0]
		if e.touched = e.touched[1:]; l.touched {
			l.takeStep()
		}
	}
}

// wakeForLanes ends a pass. Lanes can be touched after their turn: by a drop, an eviction or a change of phase.
func (e *Engine) wakeForLanes() {
	if e.disk.roomChanged {
		for _, l := range e.lines[diskRoom] {
			if l.inLine[diskRoom] = false; l.wants[diskRoom] {
				l.touch()
			}
		}
		e.lines[diskRoom], e.disk.roomChanged = nil, false
	}
	if len(e.lines[replayTurn]) > 0 {
		e.due(e.replayAt)
	}
	if len(e.alarms) > 0 {
		e.due(e.alarms[0].wakeAt)
	}
	if len(e.touched) > 0 {
		e.wakeAt = e.now
	}
}

// alarms is a heap of the lanes that wait for a time.
type alarms []*lane

func (a *alarms) Len() int           { return len(*a) }
func (a *alarms) Less(i, j int) bool { return (*a)[i].wakeAt.Before((*a)[j].wakeAt) }

func (a *alarms) Swap(i, j int) {
	s := *a
	s[i], s[j] = s[j], s[i]
	s[i].alarm, s[j].alarm = i, j
}

func (a *alarms) Push(x any) {
	l, _ := x.(*lane)
	l.alarm, *a = len(*a), append(*a, l)
}

func (a *alarms) Pop() any {
	l := (*a)[len(*a)-1]
	l.wakeAt, *a = time.Time{}, (*a)[:len(*a)-1]
	return l
}
