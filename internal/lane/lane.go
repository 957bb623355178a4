// Package lane decides what happens to the data of one signal and one tenant.
//
//	Add ─► filling ─► sealed ─► window ─► backend
//	                  ▲  │        ▲  └──► dead letters, or the tenant's deferred lane
//	Host ─────────────┘  └─► log ─┘
//
// A Lane has no goroutine, file or clock. Its owner tells it what has happened, and Step
// answers with what to do and when to ask again. Nothing that reads as a question changes it.
//
// Invariants:
//
//  1. An acknowledged item stays in the ring or the log until account.go gives it its fate, once.
//  2. Batches enter the log in the order of their acceptance, and all that is in the log is older
//     than all that is only in the ring.
//  3. Held batches enter the window in that order too.
//  4. The lane asks for one job on its log at a time.
package lane

import (
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/ringqueue"
)

// Rules are fixed for a lane's life.
type Rules struct {
	delivery.Settings
	Signal       otlpwire.Signal
	Codec        otlpwire.Codec // the destination's
	FlushTimeout time.Duration
	MaxAge       time.Duration // 0: no limit
	Started      time.Time     // data from before then may have been delivered already
	Durable      bool          // there is a log, and there are dead letters
	Paced        bool          // each request from the log needs a turn

	// Grace is how long a batch that is in the ring's way may wait for the backend.
	Grace time.Duration
	// RoomPatience is how long a lack of disk space is expected to pass by itself.
	RoomPatience time.Duration
	// CallersWait is false if callers get an error as soon as neither the backend nor the log can take their data.
	CallersWait bool
}

// Phase is how far shutdown has come.
type Phase uint8

// The phases.
const (
	Running  Phase = iota
	Draining       // lanes send while their backend takes data
	Stopping       // attempts are cut short, and what they achieved is written down
)

// Env is what lanes share, as it stands for one step.
type Env struct {
	Now        time.Time
	Phase      Phase
	DrainUntil time.Time
	Parked     bool // no request may begin

	Senders, Workers       int   // that are free for this lane
	DiskWorker, ReplayTurn bool  // likewise
	DiskStalled            bool  // every disk worker is stuck, or the folder is not locked
	Room                   int64 // the bytes that the log may grow by
	MemoryFull             bool  // the lanes hold too many bodies

	// Records accepted up to these times are in the way of a filling ring, and missing from its mirrors.
	InTheWay, Unmirrored time.Time
}

// Needs is a set of shared things that a lane waits for.
type Needs uint8

// The things.
const (
	Sender Needs = 1 << iota
	ReplayTurn
	Worker
	DiskWorker
)

// Plan is what the lane's owner must do. Each job ends in a call of the method that is named beside it.
type Plan struct {
	Seal []SealJob  // Sealed
	Open []OpenJob  // Opened; they share one worker
	Send []*Request // Sent
	Move []*Request // Moved; they share one worker
	Log  *LogJob    // Logged

	Release []ringqueue.Record
	Answer  []*Guest
	Notices []Notice

	// The lane wants another step when one of these comes: a thing it needs, so much disk space, or a time.
	Needs  Needs
	Room   int64
	WakeAt time.Time
}

// Lane is the data of one signal and one tenant, with its own backlog and retry state.
type Lane struct {
	rules  *Rules
	folder string
	tenant queuedir.Tenant
	named  bool

	held    []*Batch // those that the log does not have, oldest first
	begun   []*Batch // those with items in the window, or leaving it
	window  *delivery.Window[*Batch]
	leaving []*Request
	log     logView

	reserved bool      // a sender is kept for the request that is being prepared
	retiring string    // why all its data is to become dead letters
	deferAt  time.Time // when to try again, after the deferred lane has handed data back
	purge    Choice    // for beginPurge
	turns    turns
	account  account

	env   Env // of the latest step
	steps uint64
	plan  Plan // gathered since then
}

// New returns an empty lane whose log has the given name. It learns its tenant from Name, or from its log.
func New(rules *Rules, folder string, now time.Time) *Lane {
	return &Lane{
		rules: rules, folder: folder, window: delivery.New[*Batch](rules.Settings),
		turns: turns{liveAt: now}, account: account{usedAt: now}, env: Env{Now: now},
	}
}

// Name gives the lane its tenant.
func (l *Lane) Name(tenant queuedir.Tenant) { l.tenant, l.named = tenant, true }

// Tenant returns the lane's tenant, if it is known.
func (l *Lane) Tenant() (_ queuedir.Tenant, known bool) { return l.tenant, l.named }

func (l *Lane) owns(key string) bool { return l.named && key == string(l.tenant) }

// Step does all that the lane can do now.
func (l *Lane) Step(env Env) Plan {
	l.env = env
	l.steps++
	before := l.outlook()

	l.review()      // what the backend has refused leaves the window
	l.beginPurge()  // what an operator has chosen is marked
	l.dropDoomed()  // what has expired, was overwritten or purged, is damaged or has nowhere to go is dropped
	l.beginHeld()   // sealed batches enter the window, unless a backlog is ahead of them
	l.retire()      // all leaves the window, if the lane must make way
	l.dispatch()    // requests go out, or their data is asked for
	l.move()        // dead letters and deferred data go to their logs
	l.seal()        // full batches are compressed
	l.startLogJob() // overdue batches are spilled, the backlog is read, and deliveries are saved
	l.unload()      // bodies that will not be needed soon are forgotten

	// A stage can change what an earlier one went by. The next step then follows at once.
	again := l.review() || l.outlook() != before
	plan := l.plan
	l.plan = Plan{}
	plan.WakeAt = l.wakeAt()
	if again {
		plan.WakeAt = env.Now
	}
	return plan
}

// outlook is the ways that are open to the lane's data.
type outlook struct{ failing, canSpill, turnsCallersAway bool }

func (l *Lane) outlook() outlook {
	return outlook{l.window.Failing(), l.CanSpill(), l.turnsCallersAway()}
}

// batches yields each batch that the lane has in memory, once.
func (l *Lane) batches(yield func(*Batch) bool) {
	for _, batches := range [...][]*Batch{l.begun, l.notBegun()} {
		for _, b := range batches {
			if !yield(b) {
				return
			}
		}
	}
}

// wakeAt returns the next time at which a step could decide otherwise than this one, or zero.
func (l *Lane) wakeAt() (at time.Time) {
	consider := func(t time.Time) {
		if t.After(l.env.Now) {
			at = Earlier(at, t)
		}
	}
	consider(l.window.WakeAt(l.env.Now))
	for b := range l.batches {
		consider(l.expiresAt(b))
	}
	for _, b := range l.held {
		if b.stage == filling {
			consider(b.oldest.Add(l.rules.FlushTimeout))
		} else if b.stage >= sealed {
			consider(l.overdueAt(b))
		}
	}
	if g := &l.log; g.job != nil {
		consider(g.since.Add(DiskPatience))
	}
	for _, t := range [...]time.Time{l.deferAt, l.log.readAt, l.log.writeAt, l.log.flushAt, l.log.lackingSince.Add(l.rules.RoomPatience)} {
		consider(t)
	}
	if l.rules.Order == delivery.FreshFirst && l.log.items() > 0 {
		consider(l.turns.liveAt.Add(liveTime))
	}
	return at
}

// Earlier returns the earlier of two times, of which zero is none.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func without[T comparable](list []T, gone T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == gone })
}

// localTime turns a stored time into one on the monotonic clock, and never one in the
// future, so that setting the wall clock back cannot hold data up.
func localTime(unixNano int64, now time.Time) time.Time {
	return now.Add(-time.Duration(max(now.UnixNano()-unixNano, 0)))
}
