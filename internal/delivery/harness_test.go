package delivery_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configretry"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

const (
	kib       = 1 << 10
	itemSize  = 8 * kib
	leafItems = 64 * kib / itemSize
	fullBatch = 128 // items
	senders   = 8
	roundTrip = 10 * time.Millisecond
	diskTime  = time.Millisecond
	readAhead = 16 // batches at hand after each read
)

// A batch is known by the id of its first item. Ids count from 0 in the order of acceptance.
type (
	work  = delivery.Work[int]
	piece = delivery.Piece[int]
)

var epoch = time.Unix(1e9, 0)

// request is an attempt as the backend sees it: the items [lo, hi).
type request struct {
	lo, hi, size int
	at           time.Duration
	alongside    int // other requests in flight

	piece   *piece
	outcome reply.Outcome
	replyAt time.Duration
	step    int
	witness int // the lane's, when it was sent
}

func (r request) has(id int) bool { return r.lo <= id && id < r.hi }

type backend func(request) reply.Outcome

type fate uint8

const (
	queued fate = iota
	delivered
	givenUp
	dropped
)

type item struct {
	fate     fate
	accepted time.Duration
	settled  time.Duration
	refused  int // the step of its first refusal
}

// lane plays the engine's part. Its time moves only to a reply, an arrival, a finished read or
// WakeAt, so a missing wake-up is a stall. It checks the promises that hold in every scenario.
type lane struct {
	*delivery.Window[int]
	t       *testing.T
	set     delivery.Settings
	backend backend
	latency func() time.Duration
	noDisk  bool                // nothing can be set aside
	observe func()              // runs after every step
	hold    func(p *piece) bool // may Return an attempt in place of sending it

	now      time.Duration
	piles    [2][]work
	readAt   time.Duration // until then, no work is at hand
	taken    int
	arrivals []arrival
	inFlight []request

	items      []item
	order      []int // of delivery
	requests   []request
	counts     [4]int // by fate
	steps      int
	witness    int // the latest step at which a request that got through was sent
	mostPieces int
}

type arrival struct {
	at    time.Duration
	items int
}

func settings(strict bool) delivery.Settings {
	return delivery.Settings{
		Senders: senders, Strict: strict, Divisible: true, BatchSize: fullBatch * itemSize,
		Retry: configretry.BackOffConfig{InitialInterval: time.Second, Multiplier: 1.5, MaxInterval: 30 * time.Second},
	}
}

func newLane(t *testing.T, set delivery.Settings) *lane {
	return &lane{
		Window: delivery.New[int](set), t: t, set: set, backend: healthy,
		latency: func() time.Duration { return roundTrip },
	}
}

func (l *lane) Waiting(pile delivery.Pile) bool { return len(l.piles[pile]) > 0 }

func (l *lane) Take(pile delivery.Pile) (work, bool) {
	if !l.Waiting(pile) || l.now < l.readAt {
		return work{}, false
	}
	if l.taken++; l.taken%readAhead == 0 {
		l.readAt = l.now + diskTime
	}
	w := l.piles[pile][0]
	l.piles[pile] = l.piles[pile][1:]
	return w, true
}

// add accepts batches now.
func (l *lane) add(batches, items int) {
	for range batches {
		w := work{Batch: len(l.items), Range: otlpwire.Range{Hi: items}, Size: items * itemSize}
		l.piles[delivery.Untried] = append(l.piles[delivery.Untried], w)
		for range items {
			l.items = append(l.items, item{accepted: l.now})
		}
		l.counts[queued] += items
	}
}

// stream accepts a batch at every interval from now on, for a while.
func (l *lane) stream(items int, interval, length time.Duration) {
	for at := time.Duration(0); at < length; at += interval {
		l.arrivals = append(l.arrivals, arrival{l.now + at, items})
	}
}

// drain runs until everything is settled, and fails if that takes longer than given.
func (l *lane) drain(within time.Duration) {
	l.t.Helper()
	l.run(within)
	require.Zero(l.t, l.counts[queued]+len(l.arrivals), "still queued at %v", l.now)
	require.Empty(l.t, l.Pieces())
}

// run runs until everything is settled, or for the given time.
func (l *lane) run(length time.Duration) {
	l.t.Helper()
	for end := l.now + length; ; {
		l.step()
		next, ok := l.nextEvent()
		switch {
		case l.counts[queued]+len(l.arrivals) == 0:
			return
		case !ok:
			l.t.Fatalf("stalled at %v with %d items queued", l.now, l.counts[queued])
		case next > end:
			l.now = end
			return
		}
		l.now = next
		if len(l.inFlight) > 0 && l.inFlight[0].replyAt == l.now {
			r := l.inFlight[0]
			l.inFlight = l.inFlight[1:]
			l.finish(r)
		}
	}
}

func (l *lane) clock() time.Time { return epoch.Add(l.now) }

func (l *lane) nextEvent() (time.Duration, bool) {
	times := make([]time.Duration, 0, 4)
	if at := l.WakeAt(l.clock()); !at.IsZero() {
		times = append(times, at.Sub(epoch))
	}
	if l.readAt > l.now {
		times = append(times, l.readAt)
	}
	if len(l.arrivals) > 0 {
		times = append(times, l.arrivals[0].at)
	}
	if len(l.inFlight) > 0 {
		times = append(times, l.inFlight[0].replyAt)
	}
	if len(times) == 0 {
		return 0, false
	}
	return slices.Min(times), true
}

func (l *lane) step() {
	for len(l.arrivals) > 0 && l.arrivals[0].at <= l.now {
		l.add(1, l.arrivals[0].items)
		l.arrivals = l.arrivals[1:]
	}
	for l.counts[queued] > 0 {
		p := l.Next(l.clock(), l)
		if p == nil {
			break
		}
		if l.hold == nil || !l.hold(p) {
			l.send(p)
		}
	}
	l.mostPieces = max(l.mostPieces, len(l.Pieces()))
	l.SetAside(l.putAside)
	if l.observe != nil {
		l.observe()
	}
}

func (l *lane) putAside(w work) bool {
	if l.noDisk {
		return false
	}
	aside := l.piles[delivery.Aside]
	if len(aside) == 0 {
		l.readAt = l.now + diskTime
	}
	i, _ := slices.BinarySearchFunc(aside, w.Batch+w.Lo, func(w work, id int) int { return cmp.Compare(w.Batch+w.Lo, id) })
	l.piles[delivery.Aside] = slices.Insert(aside, i, w)
	return true
}

func (l *lane) send(p *piece) {
	l.steps++
	r := request{
		lo: p.Batch + p.Lo, hi: p.Batch + p.Hi, size: p.Items() * itemSize, at: l.now, alongside: len(l.inFlight),
		piece: p, replyAt: l.now + l.latency(), step: l.steps, witness: l.witness,
	}
	if r.lo >= r.hi || r.alongside >= l.set.Senders || l.set.Strict && r.alongside > 0 || l.Sending() != r.alongside+1 {
		l.t.Fatalf("sent [%d, %d) beside %d others", r.lo, r.hi, r.alongside)
	}
	if len(l.requests) > 1e6 {
		l.t.Fatal("a hot loop")
	}
	r.outcome = l.backend(r)
	l.requests, l.inFlight = append(l.requests, r), append(l.inFlight, r)
	slices.SortStableFunc(l.inFlight, func(a, b request) int { return cmp.Compare(a.replyAt, b.replyAt) })
}

func (l *lane) finish(r request) {
	l.steps++
	batch, verdict := r.piece.Batch, r.outcome.Verdict
	result := l.Finish(r.piece, r.size, r.outcome, l.clock())
	for _, d := range result.Delivered {
		l.witness = max(l.witness, r.step)
		for id := batch + d.Lo; id < batch+d.Hi; id++ {
			left := func(left otlpwire.Range) bool { return left.Lo <= id-r.lo && id-r.lo < left.Hi }
			taken := verdict == reply.Delivered || len(r.outcome.Remaining) > 0 && !slices.ContainsFunc(r.outcome.Remaining, left)
			if !r.has(id) || !taken {
				l.t.Fatalf("item %d counts as delivered, but the backend did not take it", id)
			}
			l.settle(id, delivered)
			l.order = append(l.order, id)
		}
	}
	refusal := slices.Contains(refusals, verdict)
	for id := r.lo; id < r.hi; id++ {
		it := &l.items[id]
		if result.GivenUp {
			if !refusal || it.refused == 0 || r.witness < it.refused {
				l.t.Fatalf("item %d was given up at %v without a witness", id, l.now)
			}
			if l.set.Divisible && r.hi-r.lo > leafItems {
				l.t.Fatalf("%d items were given up together", r.hi-r.lo)
			}
			l.settle(id, givenUp)
		}
		if refusal && it.refused == 0 {
			it.refused = l.steps
		}
	}
}

func (l *lane) settle(id int, f fate) {
	it := &l.items[id]
	if it.fate != queued {
		l.t.Fatalf("item %d was settled twice", id)
	}
	it.fate, it.settled = f, l.now
	l.counts[queued]--
	l.counts[f]++
}

func (l *lane) cut(p *piece, r otlpwire.Range) {
	for id := p.Batch + r.Lo; id < p.Batch+r.Hi; id++ {
		l.settle(id, dropped)
	}
	l.Cut(p, r)
}

func (l *lane) requireOrder() {
	l.t.Helper()
	for i := 1; l.set.Strict && i < len(l.order); i++ {
		if l.order[i] < l.order[i-1] {
			l.t.Fatalf("item %d arrived after item %d", l.order[i], l.order[i-1])
		}
	}
}

// requireAllDelivered is the outcome wanted of every scenario without bad data.
func (l *lane) requireAllDelivered(within time.Duration) {
	l.t.Helper()
	l.drain(within)
	require.Zero(l.t, l.counts[givenUp], "items given up")
	l.requireOrder()
	require.False(l.t, l.Failing())
}

func (l *lane) count(match func(request) bool) (n int) {
	for _, r := range l.requests {
		if match(r) {
			n++
		}
	}
	return n
}

func failed(r request) bool { return r.outcome.Verdict != reply.Delivered }

var (
	refusals = []reply.Verdict{reply.Invalid, reply.Failed, reply.TooLarge, reply.Exhausted}
	failures = append([]reply.Verdict{reply.Unavailable, reply.TimedOut}, refusals...)
	names    = map[reply.Verdict]string{
		reply.Unavailable: "unavailable", reply.TimedOut: "timed out", reply.TooLarge: "too large",
		reply.Exhausted: "exhausted", reply.Invalid: "invalid", reply.Failed: "failed",
	}
)

var healthy backend = func(request) reply.Outcome { return reply.Outcome{} }

// when returns a backend that gives the verdict to matching requests, and leaves the others to b.
func (b backend) when(verdict reply.Verdict, match func(request) bool) backend {
	return func(r request) reply.Outcome {
		if match(r) {
			return reply.Outcome{Verdict: verdict}
		}
		return b(r)
	}
}

func before(end time.Duration) func(request) bool {
	return func(r request) bool { return r.at < end }
}

// pick stands in for a conditional expression in the bounds that tests expect.
func pick[T int | time.Duration](condition bool, then, otherwise T) T {
	if condition {
		return then
	}
	return otherwise
}

func holding(id int) func(request) bool { return func(r request) bool { return r.has(id) } }

func always(request) bool { return true }

func eachOrder(t *testing.T, test func(*testing.T, *lane)) {
	t.Run("strict", func(t *testing.T) { test(t, newLane(t, settings(true))) })
	t.Run("concurrent", func(t *testing.T) { test(t, newLane(t, settings(false))) })
}

func eachVerdict(t *testing.T, verdicts []reply.Verdict, test func(*testing.T, reply.Verdict)) {
	for _, verdict := range verdicts {
		t.Run(names[verdict], func(t *testing.T) { test(t, verdict) })
	}
}

// load is batches that wait at the start, or else arrive over a quarter of an hour.
type load struct {
	batches, items int
	live           bool
}

var loads = map[string]load{
	"backlog":       {batches: 200, items: fullBatch},
	"small backlog": {batches: 200, items: 2},
	"live":          {batches: 900, items: 4, live: true},
	"live and big":  {batches: 100, items: fullBatch, live: true},
	"tiny":          {batches: 1, items: 4},
}

// eachCase runs a test for each verdict, under each load and order.
func eachCase(t *testing.T, verdicts []reply.Verdict, test func(*testing.T, *lane, reply.Verdict, load)) {
	for _, verdict := range verdicts {
		for name, ld := range loads {
			t.Run(fmt.Sprintf("%s/%s", names[verdict], name), func(t *testing.T) {
				eachOrder(t, func(t *testing.T, l *lane) {
					if ld.live {
						l.stream(ld.items, 15*time.Minute/time.Duration(ld.batches), 15*time.Minute)
					} else {
						l.add(ld.batches, ld.items)
					}
					test(t, l, verdict, ld)
				})
			})
		}
	}
}
