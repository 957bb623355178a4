package lane

import (
	"encoding/binary"
	"slices"
	"sort"
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// The window holds twice what the senders can carry, within these bounds. A failing lane needs only enough to scout with.
const (
	windowSize     = 64 << 20
	windowBatches  = 512
	failingBatches = 16
)

// Under FreshFirst, the backlog gets a turn after liveTurns live requests. While live data has come within
// liveTime, the backlog gets a quarter of the senders, so that live data never queues behind much of it.
const (
	liveTurns = 3
	liveTime  = 2 * time.Second
)

type turns struct {
	replaying int // attempts under way for stored batches
	liveRun   int // attempts for held batches since the last of those
	liveAt    time.Time
	roundTrip time.Duration // about the longest of late
}

// windowRoom returns how many more batches and bytes the window should take, and how many it takes in all.
func (l *Lane) windowRoom() (room, most Quota) {
	two := 2 * int64(l.rules.BatchSize)
	most = Quota{windowBatches, min(int64(l.rules.Senders)*two, max(windowSize, two))}
	if l.window.Failing() || l.env.MemoryFull {
		most.Batches = failingBatches
	}
	room = Quota{most.Batches - int64(len(l.begun)), most.Bytes}
	for _, b := range l.begun {
		room.Bytes -= int64(b.share(b.meta.RawSize, b.unsettled))
	}
	return room, most
}

// mayBegin reports whether a held batch may enter the window, once those before it have.
func (l *Lane) mayBegin(b *Batch) bool {
	switch order := l.rules.Order; {
	case b.deferred():
		return false
	case order == delivery.FreshFirst && !l.window.Failing():
		return true
	case !order.Ordered() && l.log.items() > 0 && (!l.readable() || b.guest != nil && !l.CanSpill()):
		return true // only order makes data wait for a disk that does not work
	case l.log.unread > 0 || l.log.sample != nil:
		return false
	case !l.CanSpill():
		return true // it takes no more memory there, and may be what passes
	}
	room, _ := l.windowRoom()
	return room.Batches > 0 && room.Bytes > 0
}

// notBegun returns the held batches that are not in the window. They are the newest.
func (l *Lane) notBegun() []*Batch {
	return l.held[sort.Search(len(l.held), func(i int) bool { return l.held[i].stage != begun }):]
}

// nextHeld returns the oldest held batch that is not in the window, if it is due to be.
func (l *Lane) nextHeld() *Batch {
	waiting := l.notBegun()
	if len(waiting) == 0 {
		return nil
	}
	if b := waiting[0]; b.stage != filling || l.env.Phase != Running || l.come(b.oldest.Add(l.rules.FlushTimeout)) {
		return b
	}
	return nil
}

func (l *Lane) beginHeld() {
	for _, b := range l.notBegun() {
		if b.stage != sealed || !l.mayBegin(b) {
			return
		}
		b.stage = begun
		l.begun = append(l.begun, b)
		l.window.Add(l.piece(b))
	}
}

// LoneSize returns the size before compression from which sending a request by itself costs less than compressing it again.
func (r *Rules) LoneSize() int { return min(16<<10, r.BatchSize/4) }

// lone reports whether a batch is one client's large request, and can be sent without compressing it again.
func (l *Lane) lone(b *Batch, n note) bool {
	first, _ := binary.Uvarint(n.counts)
	codec := otlpwire.Codec(b.meta.Codec)
	return int(first) == b.meta.Items && b.meta.RawSize >= l.rules.LoneSize() && codec == l.rules.Codec && codec != otlpwire.None
}

func (l *Lane) piece(b *Batch) delivery.Piece[*Batch] {
	n := parseNote(b.meta.Note)
	return delivery.Piece[*Batch]{
		Batch: b, Range: b.items(), Size: b.share(b.meta.RawSize, b.items().Len()),
		Oldest: b.meta.Oldest, Newest: b.meta.Newest, Period: n.period,
		Recovered: l.recovered(b), Lone: l.lone(b, n), Vouched: b.entry != nil && b.entry.Before(l.log.vouchedUntil),
	}
}

// maySend is false once shutdown has no more use for the lane's backend. One that only asked for a pause is still
// up, and is waited for. A request that shutdown would cut short is not begun: the next start would repeat it.
func (l *Lane) maySend() bool {
	if l.env.Phase != Draining || l.env.Parked {
		return l.env.Phase == Running && !l.env.Parked
	}
	t, latest := l.Trouble(), l.env.DrainUntil.Add(-l.turns.roundTrip*3/2)
	return l.env.Now.Before(latest) && (!t.Paused || t.Last.RetryAfter > 0 && t.Resumes.Before(latest))
}

// Draining reports whether shutdown should wait for the lane: it has more to send, or expects replies.
func (l *Lane) Draining() bool {
	t := l.Trouble()
	silent := t.Paused && t.Last.Verdict == reply.TimedOut
	return !l.Empty() && l.maySend() || l.window.Sending() > 0 && !silent
}

// backlogsTurn reports whether the lane's order lets stored data go now.
func (l *Lane) backlogsTurn() bool {
	if l.rules.Order != delivery.FreshFirst || l.window.Failing() {
		return true
	}
	t := &l.turns
	if l.nextHeld() != nil || slices.ContainsFunc(l.held, func(b *Batch) bool { return b.stage == begun && !b.sent }) {
		return t.liveRun >= liveTurns && t.replaying == 0 && l.env.ReplayTurn
	}
	return t.replaying < max(l.rules.Senders/4, 1) || l.come(t.liveAt.Add(liveTime))
}

func (l *Lane) supply() delivery.Supply[*Batch] {
	readable, turn := l.readable(), l.backlogsTurn()
	supply := delivery.Supply[*Batch]{
		Usable: func(b *Batch) bool {
			return b.entry == nil || turn && (readable || b.body != nil) && (b != l.log.sample || l.window.Scouting())
		},
		More: l.log.unread > 0 && !l.log.walk.ended && readable,
	}
	waiting := l.notBegun()
	supply.Coming = readable && l.toRead() != Quota{} || len(waiting) > 0 && l.mayBegin(waiting[0])
	return supply
}

// dispatch starts the requests that the window asks for, while there are senders. A request whose
// data must first be sealed, read or opened keeps its sender meanwhile, so no more is prepared than can go.
func (l *Lane) dispatch() {
	senders := l.env.Senders
	if l.reserved {
		senders++
	}
	l.reserved, l.log.wantSample = false, delivery.Nothing
	if number := l.window.Walk(); number != l.log.walk.number {
		l.log.walk = walk{number: number, last: narrow(l.log.vouchedUntil, otlpwire.Range{})}
	}
	if !l.window.Scouting() && (!l.window.Failing() || len(l.begun) == 1) {
		l.putSampleBack()
	}
	for ; !l.Empty() && l.maySend() && !l.Retiring(); senders-- {
		r, hungry := l.window.Next(l.env.Now, l.supply())
		unsealed := l.unsealedFor(r, hungry)
		if r == nil && unsealed == nil {
			break
		}
		if r != nil && len(r.Pieces) > 0 {
			first := r.Pieces[0].Batch
			first.neededAt = l.steps // it is loaded while the lane waits in line
			if first.replayed() && !r.Scout && !l.env.ReplayTurn {
				l.plan.Needs |= ReplayTurn
				break
			}
		}
		if senders <= 0 {
			l.plan.Needs |= Sender
			break
		}
		if unsealed != nil {
			unsealed.stage = max(unsealed.stage, full)
		}
		if r == nil || !l.send(r) {
			l.reserved = r != nil || !l.window.Failing()
			break
		}
	}
	if l.rules.Order == delivery.FreshFirst && l.log.taken > 0 && !l.env.ReplayTurn {
		l.plan.Needs |= ReplayTurn // backlogsTurn depends on it
	}
}

// unsealedFor returns the held batch to seal for a window that is hungry, and has no request of its own to send.
// A failing lane also seals one that a backlog is ahead of, if there is room: spilled, it is there for the scouts to sample.
func (l *Lane) unsealedFor(r *delivery.Request[*Batch], hungry bool) *Batch {
	b := l.nextHeld()
	if !hungry || b == nil || b.stage >= sealed || r != nil && r.Pieces != nil {
		return nil
	}
	if l.window.Failing() && l.env.Room > 2*logstore.Overhead+int64(b.meta.RawSize) || r == nil && l.mayBegin(b) {
		return b
	}
	return nil
}

// send starts an attempt, or else asks for what it lacks.
func (l *Lane) send(attempt *delivery.Request[*Batch]) bool {
	if attempt.Needs == delivery.Sample || attempt.Needs == delivery.Newest {
		l.putSampleBack()
		l.log.wantSample = attempt.Needs
		return false
	}
	r := &Request{pieces: attempt.Pieces, attempt: attempt}
	if !l.prepare(r, attempt.Needs == delivery.Parts) || attempt.Needs == delivery.Parts {
		return false
	}
	l.window.Begin(attempt, l.env.Now)
	for _, p := range r.pieces {
		p.Batch.sent = true
	}
	l.turns.liveRun++
	if r.Replay {
		l.turns.replaying++
		l.turns.liveRun = 0
		l.env.ReplayTurn = !l.rules.Paced
	}
	l.plan.Send = append(l.plan.Send, r)
	return true
}

// Sent ends a request to the backend. A nil outcome says that it was cut short.
func (l *Lane) Sent(r *Request, out *reply.Outcome, took time.Duration, now time.Time) {
	l.env.Now = now
	if r.Replay {
		l.turns.replaying--
	}
	r.attempt.Size = r.RawSize
	if out == nil {
		l.window.Cancel(r.attempt)
	} else {
		l.window.Finish(r.attempt, *out, took, now)
	}
	if out == nil || out.Verdict != reply.Delivered {
		if out != nil {
			l.account.Retries++
		}
		return
	}
	if b := r.pieces[0].Batch; b == l.log.sample {
		l.log.vouchedUntil = *b.entry
	}
	for _, p := range r.pieces {
		l.settle(p.Batch, p.Range, false)
	}
	l.turns.roundTrip = max(took, l.turns.roundTrip-l.turns.roundTrip/8)
	l.log.deliveries++
	l.countDelivered(int64(r.Items), int64(min(max(out.Rejected, 0), r.Items)), r.Replay, out.Reason)
}

// Resume ends the lane's backoff.
func (l *Lane) Resume() { l.window.Resume() }
