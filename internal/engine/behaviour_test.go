package engine

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/client"
	"google.golang.org/grpc/peer"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// These tests set the engine beside a model of the stock exporter, against backends that fail in part.
// They judge what the backend ends up with, when, and at what cost. Run them with -v for the figures.

var (
	fullForm      = flag.Bool("full", false, "run every backend case for each signal, order and shape of request")
	behaviourSeed = flag.Uint64("behaviour-seed", 1, "the seed of the backend cases")
)

// backendCase is a way for a backend to behave, and what must come of it beyond what every case requires.
type backendCase struct {
	name   string
	bad    func(*site, int) bool
	rule   rule
	adjust func(*load)
	// interrupt is called every seven seconds of the load.
	interrupt func(*rig)
	afterLoad func(*rig)
	musts     []must

	outage     bool          // data must wait for the backend, so it need not be as prompt as the stock exporter's
	holdsOrder bool          // a lone source's order holds all its data for a while
	until      time.Duration // how long after the load the figures are taken at the latest, if not the default
	only       func(variant) bool
}

func (b backendCase) horizon() time.Duration { return cmp.Or(b.until, 30*time.Minute) }

// variant is a signal, an order and a shape of request.
type variant struct {
	signal       otlpwire.Signal
	order, shape string
}

func (v variant) String() string { return fmt.Sprint(v.signal, ",", v.order, ",", v.shape) }

// load is 40 sources, 100 ms from the backend, for a minute.
func (v variant) load() load {
	l := load{
		signal: v.signal, sources: 40, parts: 1, partItems: 200,
		interval: 25 * time.Millisecond, lasts: time.Minute, roundTrip: 100 * time.Millisecond,
	}
	switch v.shape {
	case "small":
		l.partItems, l.interval = 10, 12500*time.Microsecond
	case "lone":
		l.sources, l.partItems, l.interval, l.roundTrip = 1, 100, 100*time.Millisecond, 4*time.Millisecond
	case "several":
		l.parts, l.partItems, l.interval = 5, 40, 50*time.Millisecond
	}
	return l
}

var (
	defaultLogs    = variant{otlpwire.Logs, "oldest_first", "plain"}
	defaultMetrics = variant{otlpwire.Metrics, "per_source", "plain"}
)

// variants returns the two defaults, and for the nth case one of the others, so that the cases of a test share them out.
func variants(n int) []variant {
	others := []variant{
		{otlpwire.Metrics, "strict", "several"},
		{otlpwire.Logs, "fresh_first", "small"},
		{otlpwire.Logs, "per_source", "several"},
		{otlpwire.Logs, "strict", "plain"},
		{otlpwire.Metrics, "per_source", "lone"},
		{otlpwire.Metrics, "per_source", "small"},
		{otlpwire.Metrics, "fresh_first", "several"},
		{otlpwire.Metrics, "oldest_first", "small"},
	}
	if !*fullForm {
		return []variant{defaultLogs, defaultMetrics, others[n%len(others)]}
	}
	var all []variant
	for _, signal := range []otlpwire.Signal{otlpwire.Logs, otlpwire.Metrics} {
		for order := range orders {
			for _, shape := range []string{"plain", "small", "several", "lone"} {
				all = append(all, variant{signal, order, shape})
			}
		}
	}
	return all
}

// trial is how one case went for the engine.
type trial struct {
	*testing.T
	load
	order Order
	figures
	stock figures

	totals                     Totals // when the figures were taken
	queuedAtLoadEnd, queuedEnd int64
}

// racedTrials also run under the race detector. Between them they have deferral, halving and kills.
var racedTrials = regexp.MustCompile(`NeverHasRoom.*/503_for_a_source/logs,oldest|EachSourceStaysInOrder/seed_[14]$`)

// runEngine puts the engine through a case. It then heals the backend, and checks that nothing was dropped.
func runEngine(t *testing.T, l load, order Order, b backendCase, seed uint64, options ...func(*rig)) (result trial) {
	if !racedTrials.MatchString(t.Name()) {
		skipUnderRace(t)
	}
	result = trial{T: t, load: l, order: order}
	var s *site
	setUp := func(r *rig) {
		s = newSite(r.T, l, b, seed)
		r.destination, r.set.Signals = s, map[otlpwire.Signal]Order{l.signal: order}
		r.set.BatchSize, r.set.RingSize, r.set.Shards, r.set.MaxDiskSize = siteBatchSize, siteRingSize, 1, 512*mib
		r.set.Senders = stockConsumers
		if l.tenants {
			withTenants(r)
		}
	}
	run(t, func(r *rig) {
		var notAccepted int64
		network := peer.NewContext(context.Background(), &peer.Peer{})
		accept := func(c *call, payload []byte) bool {
			ctx := network
			if l.tenants {
				ctx = client.NewContext(ctx, client.Info{Metadata: client.NewMetadata(map[string][]string{tenantKey: {strconv.Itoa(c.sources[0])}})})
			}
			err := r.e.Put(ctx, otlpwire.Request{Signal: l.signal, Bytes: payload, Items: len(c.ids)})
			if err != nil {
				notAccepted += int64(len(c.ids))
			}
			return err == nil
		}
		s.sendLoad(accept, func(due time.Duration) {
			if b.interrupt != nil && due > 0 && due%(7*time.Second) < l.interval {
				b.interrupt(r)
			}
		})
		result.queuedAtLoadEnd = r.queued()
		if b.afterLoad != nil {
			b.afterLoad(r)
		}

		// The figures are final once the queue is empty, or all good data arrived a minute ago.
		for s.now() < l.lasts+b.horizon() {
			r.pass(2 * time.Second)
			if f := s.snapshot(); r.queued() == 0 || f.arrived == f.good && s.now() > f.lastArrival+time.Minute {
				break
			}
			s.send(accept, s.now(), true)
		}
		result.figures, result.totals, result.queuedEnd = s.snapshot(), r.totals(), r.queued()

		s.mu.Lock()
		s.rule, s.bandwidth = nil, 0
		s.mu.Unlock()
		r.awaitEmpty()
		assert.Zero(r, r.totals().Lost(), "items dropped")
		assert.LessOrEqual(r, s.unstored()-notAccepted, r.totals().DeadLettered, "every item is delivered or is a dead letter")
	}, append([]func(*rig){setUp}, options...)...)
	return result
}

func ratio(a, b int) float64 { return float64(a) / float64(max(b, 1)) }

func (f figures) String() string {
	return fmt.Sprintf("%6.2f%% of good items, %6.2f%% promptly, %5.2f x bytes, %4.2f writes an item",
		100*ratio(f.arrived, f.good), 100*ratio(f.prompt, f.good), ratio(f.carried, f.offered), ratio(f.written, f.arrived))
}

// runCases holds each case against the stock exporter, and then against its own musts.
func runCases(t *testing.T, cases ...backendCase) {
	t.Parallel()
	for n, b := range cases {
		for _, v := range variants(len(t.Name()) + n) {
			if b.only != nil && !b.only(v) {
				continue
			}
			t.Run(b.name+"/"+v.String(), func(t *testing.T) {
				t.Parallel()
				l := v.load()
				if b.adjust != nil {
					b.adjust(&l)
				}
				got := runEngine(t, l, orders[v.order], b, *behaviourSeed)
				got.stock = runStock(t, l, b, *behaviourSeed)
				t.Logf("\ncarrier: %v, %d dead letters, %d queued\nstock:   %v", got.figures, got.totals.DeadLettered, got.queuedEnd, got.stock)

				assert.Zero(t, got.turnedAway, "good items whose client got an error")
				assert.GreaterOrEqual(t, got.arrived, got.stock.arrived, "good items, against the stock exporter's")
				held := b.holdsOrder && got.order.Ordered() && l.sources == 1
				if !b.outage && got.paced() && !held {
					assert.GreaterOrEqual(t, got.prompt, got.stock.prompt*9/10, "prompt items, against the stock exporter's")
				}
				for _, check := range b.musts {
					check(got)
				}
			})
		}
	}
}

// must is one demand on a trial.
type must func(trial)

// paced reports whether demands on time apply. One request at a time cannot meet them.
func (t trial) paced() bool { return t.order != Strict }

func allArrives(t trial) { assert.Equal(t, t.good, t.arrived, "good items that arrived") }

func keepsUp(t trial) {
	if t.paced() {
		assert.GreaterOrEqual(t, ratio(t.prompt, t.good), 0.9, "share of good items that arrived promptly")
	}
}

func queueStaysShort(t trial) {
	if t.paced() {
		assert.LessOrEqual(t, t.queuedAtLoadEnd, int64(promptly/t.interval)*int64(t.parts*t.partItems), "items queued when the load ends")
	}
}

func catchesUpWithin(d time.Duration) must {
	return func(t trial) {
		if t.paced() {
			assert.LessOrEqual(t, t.lastArrival-t.lasts, d, "from the end of the load to the last arrival")
		}
	}
}

func othersWaitUnder(d time.Duration) must {
	return func(t trial) {
		if t.paced() || t.tenants {
			assert.Less(t, t.longestWait, d, "the longest wait of another source")
		}
	}
}

func bytesAtMost(times float64) must {
	return func(t trial) { assert.LessOrEqual(t, ratio(t.carried, t.offered), times, "bytes sent, times accepted") }
}

func keepsOrder(t trial) {
	if t.order == PerSource {
		assert.Zero(t, t.reordered, "items behind a later one of their source")
		assert.Zero(t, t.sideBySide, "requests in flight beside another of their source")
	}
	if t.order == Strict {
		assert.Zero(t, t.reorderedInLane, "items behind a later one")
	}
}

func noDeadLetters(t trial) { assert.Zero(t, t.totals.DeadLettered, "dead letters") }

func staysQueued(t trial) {
	noDeadLetters(t)
	assert.Positive(t, t.queuedEnd, "items still queued")
}

func TestBackendStoresTheGoodAndAnswers400(t *testing.T) {
	fewWrites := func(t trial) { assert.LessOrEqual(t, ratio(t.written, t.good), 1.5, "writes an item") }
	var cases []backendCase
	for _, n := range []uint64{20, 200, 1000} {
		cases = append(cases, backendCase{
			name: fmt.Sprint("1 bad in ", n), bad: oneIn(n), rule: storesTheGood(status400),
			musts: []must{allArrives, keepsUp, queueStaysShort, fewWrites},
		})
	}
	runCases(t, cases...)
}

func TestBackendRefusesARequestForOneItem(t *testing.T) {
	occasional := func(s *site, id int) bool { return id%(500*s.partItems) == 251*s.partItems+3 }
	var cases []backendCase
	for _, out := range []reply.Outcome{status400, status500} {
		cases = append(cases,
			backendCase{name: out.Reason + " now and then", bad: occasional, rule: refusesWhole(out), musts: []must{allArrives, keepsUp, bytesAtMost(1.6)}},
			backendCase{name: out.Reason + " for 1 in 1000", bad: oneIn(1000), rule: refusesWhole(out), musts: []must{bytesAtMost(1.6)}},
			backendCase{name: out.Reason + " for 1 in 100", bad: oneIn(100), rule: refusesWhole(out)})
	}
	runCases(t, cases...)
}

func TestBackendRefusesOneSource(t *testing.T) {
	musts := []must{allArrives, othersWaitUnder(10 * time.Second)}
	runCases(t,
		backendCase{name: "400", bad: ofOddSource, rule: refusesWhole(status400), musts: musts},
		backendCase{name: "500", bad: ofOddSource, rule: refusesWhole(status500), musts: musts},
		backendCase{name: "500 for an item that it cannot convert", bad: oneItem, rule: refusesWhole(status500), musts: musts})
}

// Each client's request is within the limit. The outage at the start leaves a backlog of batches that are not.
func TestBackendLimitsRequests(t *testing.T) {
	var cases []backendCase
	add := func(name string, limit rule) {
		cases = append(cases, backendCase{
			name: name, rule: firstOf(awayUntil(8*time.Second), limit), outage: true,
			musts: []must{allArrives, noDeadLetters, keepsOrder, catchesUpWithin(promptly)},
		})
	}
	for _, out := range []reply.Outcome{status400, status503, status429} {
		add("items, with "+out.Reason, limitsItems(out, 700))
	}
	for _, out := range []reply.Outcome{status413, status500} {
		add("bytes, with "+out.Reason, limitsBytes(out, siteBatchSize/6))
	}
	runCases(t, cases...)
}

func TestBackendNeverHasRoomForOneStream(t *testing.T) {
	// An ordered lane waits once for each source before it lets the source's later data pass. Where most
	// requests fail, any lane can take that for an outage, and the jitter of its pauses decides how far it falls behind.
	keepsUpOnceOvertaken := func(t trial) {
		if t.order.Ordered() && t.sources == 1 || t.queuedEnd > int64(t.good/10) {
			catchesUpWithin(3 * patience)(t) // that wait, two backoffs, and the backlog
		} else {
			keepsUp(t)
		}
	}
	musts := []must{allArrives, keepsUpOnceOvertaken, staysQueued}
	// Where every request fails, strict waits for each source in turn, and fresh_first leaves the backlog that forms for last.
	defaultOrders := func(v variant) bool { return v.order == "oldest_first" || v.order == "per_source" }
	runCases(t,
		backendCase{name: "503 for a source", bad: ofOddSource, rule: refusesWhole(status503), holdsOrder: true, musts: musts},
		backendCase{name: "429 for a source, storing the rest", bad: ofOddSource, rule: storesTheGood(status429), holdsOrder: true, musts: musts},
		backendCase{name: "429 for an item in 50, storing the rest", bad: oneIn(50), rule: storesTheGood(status429), holdsOrder: true, musts: musts, only: defaultOrders},
		backendCase{name: "503 for an item in 50, storing the rest", bad: oneIn(50), rule: storesTheGood(status503), holdsOrder: true, musts: musts, only: defaultOrders},
		backendCase{name: "503 for an item in 2000", bad: oneIn(2000), rule: refusesWhole(status503), holdsOrder: true, musts: []must{staysQueued}},
		backendCase{name: "503 for an item, storing the rest", bad: oneItem, rule: storesTheGood(status503), holdsOrder: true, musts: musts})
}

func TestBackendFailsAtRandom(t *testing.T) {
	const errorsEnd = 45 * time.Second
	fewDeadLetters := func(t trial) {
		assert.Less(t, ratio(int(t.totals.DeadLettered), t.good), 0.001, "share of dead letters")
	}
	fullBatches := func(t trial) {
		assert.Greater(t, t.largestOfBurst, siteBatchSize*3/4, "the largest request of a burst, 30 s after the last error")
	}
	var cases []backendCase
	for _, out := range []reply.Outcome{status400, status500, status503} {
		for _, percent := range []int{1, 33} {
			cases = append(cases, backendCase{
				name: fmt.Sprint(out.Reason, " for ", percent, " in 100"), rule: between(0, errorsEnd, failsAtRandom(out, percent)),
				adjust: func(l *load) {
					l.lasts, l.burst = errorsEnd+30*time.Second, 3*siteBatchSize/(l.parts*l.partItems*siteItemSize)
				},
				musts: []must{keepsUp, fewDeadLetters, keepsOrder, fullBatches},
			})
		}
	}
	runCases(t, cases...)
}

func TestBackendRefusesEverythingForTenMinutes(t *testing.T) {
	var cases []backendCase
	for _, out := range []reply.Outcome{noConnection, status429, status503, status400, status413, status500} {
		musts := []must{allArrives, noDeadLetters, catchesUpWithin(time.Minute)}
		if !out.Verdict.Refusal() {
			musts = append(musts, keepsOrder)
		}
		cases = append(cases, backendCase{
			name: out.Reason, rule: between(10*time.Second, 610*time.Second, refusesAll(out)), outage: true, musts: musts,
			adjust: func(l *load) { l.interval, l.lasts = 20*l.interval, 11*time.Minute },
		})
	}
	runCases(t, cases...)
}

func TestBackendRefusesALongRunOfOldData(t *testing.T) {
	runCases(t, backendCase{
		name: "400", outage: true,
		bad:    func(s *site, id int) bool { return s.partOf(id).due < 3*time.Minute },
		rule:   firstOf(awayUntil(4*time.Minute), refusesWhole(status400)),
		adjust: func(l *load) { l.interval, l.lasts = 5*l.interval, 6*time.Minute },
		musts: []must{allArrives, func(t trial) {
			if t.order == FreshFirst { // its backlog has a quarter of the senders
				catchesUpWithin(4 * time.Minute)(t)
			} else {
				catchesUpWithin(time.Minute)(t)
			}
		}},
	})
}

// killAndOpen waits a little for a moment when the backend has stored a request and not yet said so.
func killAndOpen(r *rig) {
	s := r.destination.(*site)
	for waited := time.Duration(0); waited < 500*time.Millisecond && s.unanswered.Load() == 0; waited += s.roundTrip / 8 {
		r.pass(s.roundTrip / 8)
	}
	r.crash(r.fs.Kill)
	r.open()
}

func TestBackendRefusesRepeatsAfterKills(t *testing.T) {
	metRepeats := func(t trial) {
		assert.Positive(t, t.totals.DeadLettered+t.queuedEnd, "the kills repeated nothing")
	}
	runCases(t,
		backendCase{name: "live", rule: refusesRepeats, interrupt: killAndOpen, musts: []must{allArrives, keepsOrder, metRepeats}},
		backendCase{
			name: "during a replay", rule: firstOf(awayUntil(20*time.Second), refusesRepeats), outage: true,
			interrupt: killAndOpen,
			musts:     []must{allArrives, keepsOrder, metRepeats},
		})
}

func TestBackendRefusesAResource(t *testing.T) {
	const heavy = 1000
	cheap := func(t trial) {
		t.Logf("the refused part was sent %.1f times over", ratio(t.heavyCarried, t.heavyOffered))
		assert.LessOrEqual(t, ratio(t.heavyCarried, t.heavyOffered), 20.0, "bytes sent of the refused part, times its size")
	}
	var cases []backendCase
	for _, out := range []reply.Outcome{status400, status413} {
		cases = append(cases, backendCase{
			name: out.Reason, rule: refusesWhole(out), musts: []must{allArrives, cheap},
			bad: func(s *site, id int) bool { return s.partOf(id).source == heavy },
			adjust: func(l *load) {
				l.heavySource, l.lasts = heavy, 30*time.Second
				l.sourceOf = func(n int, _ time.Duration) int {
					if n == 400 {
						return heavy
					}
					return n % l.sources
				}
			},
		})
	}
	runCases(t, cases...)
}

func TestBackendRefusesLinesAnHourBehind(t *testing.T) {
	narrow := func(t trial) {
		assert.LessOrEqual(t, t.widestSpan, 10*time.Minute, "span of the requests in flight together")
	}
	runCases(t, backendCase{
		name: "a quiet sender's 12 h", rule: firstOf(awayUntil(12*time.Hour), refusesLateLines), outage: true,
		adjust: func(l *load) {
			l.sources, l.parts, l.partItems, l.interval, l.lasts = 1, 1, 40, time.Minute, 12*time.Hour
		},
		musts: []must{allArrives, narrow},
		only: func(v variant) bool {
			return v == defaultLogs || *fullForm && v.shape == "plain" && v.order != "fresh_first"
		},
	})
}

func TestBackendBehindASlowLink(t *testing.T) {
	b := backendCase{name: "64 kbit a second", outage: true, until: 8 * time.Minute}
	b.only = func(v variant) bool { return v.order != "fresh_first" } // it would give the link to the filler
	b.adjust = func(l *load) {
		l.bandwidth, l.lasts = 8000, 2*time.Minute
		l.interval = time.Duration(l.parts*l.partItems) * time.Second / 1600 // more than the link carries until the figures are taken
	}
	b.musts = []must{func(t trial) {
		one := runEngine(t.T, t.load, t.order, b, *behaviourSeed, func(r *rig) { r.set.Senders = 1 })
		link := t.bandwidth * int((t.lasts+b.until)/time.Second) / siteItemSize
		t.Logf("%.0f%% of the link; one sender has %.0f%%", 100*ratio(t.arrived, link), 100*ratio(one.arrived, link))
		assert.Greater(t, ratio(one.arrived, link), 0.7, "one sender's share of the link")
		assert.GreaterOrEqual(t, ratio(t.arrived, one.arrived), 0.8, "items, against one sender's")
	}}
	runCases(t, b)
}

func TestBackendNeverAnswers100Tenants(t *testing.T) {
	runCases(t, backendCase{
		name: "beside one that has been delivering", rule: refusesWhole(noAnswer),
		bad: func(s *site, id int) bool { return s.partOf(id).source != 0 },
		adjust: func(l *load) {
			l.tenants, l.parts, l.partItems, l.interval, l.lasts = true, 1, 20, 50*time.Millisecond, 3*time.Minute
			l.sourceOf = func(n int, at time.Duration) int {
				if at < 10*time.Second || n%2 == 0 {
					return 0
				}
				return 1 + n/2%100
			}
		},
		musts: []must{allArrives, othersWaitUnder(2 * time.Second), noDeadLetters},
	})
}

func TestBackendRefusesShortLivedTenantsUpToTheLimit(t *testing.T) {
	const refusedUntil, newFrom = 4 * time.Minute, 7 * time.Minute
	b := backendCase{
		name: "400", rule: refusesWhole(status400), until: 10 * time.Second,
		bad: func(s *site, id int) bool { return s.partOf(id).source != 0 && s.partOf(id).due < refusedUntil },
		adjust: func(l *load) {
			l.tenants, l.parts, l.partItems, l.interval, l.lasts = true, 1, 2, 50*time.Millisecond, newFrom+10*time.Second
			// Tenant 0 is well throughout. Each of the others sends once.
			l.sourceOf = func(n int, at time.Duration) int {
				if n%8 == 0 || at >= refusedUntil && at < newFrom {
					return 0
				}
				return n
			}
		},
		musts: []must{allArrives},
		only:  func(v variant) bool { return v == defaultLogs || *fullForm && v == defaultMetrics },
	}
	// Nothing is delivered before the new tenants come, so this looks like an outage until then.
	alone := b
	alone.name, alone.rule = "401, with no tenant that is well", refusesWhole(status503)
	alone.bad = func(s *site, id int) bool { return s.partOf(id).due < newFrom }
	alone.musts = []must{func(t trial) { assert.GreaterOrEqual(t, t.arrived, t.good*7/8, "the new tenants' items") }}
	alone.only = func(v variant) bool { return *fullForm && v == defaultLogs }
	runCases(t, b, alone)
}

// Each case has at most one lasting fault in the data and one limit, and a run of passing troubles.
func TestBackendMixesBehaviours(t *testing.T) {
	count := uint64(6)
	if *fullForm {
		count = 24
	}
	var cases []backendCase
	for n := range count {
		random := rand.New(rand.NewPCG(*behaviourSeed, n))
		b := backendCase{name: fmt.Sprint(n), outage: true, musts: []must{catchesUpWithin(3 * time.Minute), bytesAtMost(4)}}
		var rules []rule
		for from := time.Duration(0); from < time.Minute; from += 10 * time.Second {
			out := pick(random, status400, status429, status500, status503, noConnection)
			percent := pick(random, 0, 0, 5, 33, 100)
			rules = append(rules, between(from, from+10*time.Second, failsAtRandom(out, percent)))
			if percent > 0 {
				b.name += fmt.Sprintf(" %.3s:%d", out.Reason, percent)
			}
		}
		if out := pick(random, status400, status413, status500, status503); random.IntN(2) == 0 {
			rules, b.name = append(rules, limitsItems(out, 1500)), b.name+" limit:"+out.Reason
		}
		switch out := pick(random, status400, status500); random.IntN(4) {
		case 0:
			b.bad, rules, b.name = oneIn(20_000), append(rules, refusesWhole(out)), b.name+" items:"+out.Reason
		case 1:
			b.bad, rules, b.name = ofOddSource, append(rules, refusesWhole(out)), b.name+" source:"+out.Reason
		case 2:
			b.bad, rules, b.name = oneIn(2000), append(rules, storesTheGood(status400)), b.name+" stores the good"
		}
		b.rule = firstOf(rules...)
		cases = append(cases, b)
	}
	runCases(t, cases...)
}
