package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// goodput is what one trial of a fault measured. An item is good if the backend would take it alone and in time.
type goodput struct {
	good, delivered int // good items that the collector acknowledged, and those of them that were stored
	turnedAway      int // good items that it did not acknowledge
	accepted        int // all the items that it acknowledged
	// behind is how much of the load was both queued and owed to the backend when the load ended.
	behind                  time.Duration
	medianDelay, worstDelay time.Duration // of delivered items, from the client's send to the first write
	bytes                   float64       // sent to the backend over accepted, both uncompressed
	writes                  float64       // of each stored item
	deadLetters, queued     int           // items, at the end
	reordered               int
	loadLag                 time.Duration // the most that a client sent late, held up by the collector or by a busy machine
	badCalls                int
	lateBatch               int // items a request, in the last sixth of the load
}

// A faultTrial is a trial while its backend misbehaves.
type faultTrial struct {
	*trial
	store       *store
	deadLetters int // of the processes that have been killed
}

func (t *trial) faulty(ctx context.Context) (goodput, error) {
	w := t.workload
	requests := max(1, int(t.duration().Seconds()*float64(w.itemsPerSecond))/w.perRequest)
	f := faultTrial{trial: t, store: newStore(w, t.duration(), requests*w.perRequest, t.seed)}
	t.backend.SetRules(f.store.rule)

	var (
		scripted  sync.WaitGroup
		scriptErr error
	)
	if w.fault.script != nil {
		scripted.Go(func() { scriptErr = w.fault.script(ctx, &f) })
	}
	receipts, err := f.offer(ctx, requests)
	scripted.Wait()
	if err := errors.Join(err, scriptErr, ctx.Err()); err != nil {
		return goodput{}, err
	}
	atEnd := f.store.tally(receipts)
	queued, deadLetters, err := f.look(ctx)
	if err != nil {
		return goodput{}, err
	}
	behind := time.Duration(min(atEnd.good-atEnd.delivered, queued)) * time.Second / time.Duration(w.itemsPerSecond)
	t.loadEnded()

	// Two quiet looks in a row: a queue that is empty once may still send its dead letters again.
	for deadline, quiet := time.Now().Add(t.scaled(w.fault.grace)), 0; quiet < 2 && time.Now().Before(deadline); {
		if err := pause(ctx, min(time.Second, time.Until(deadline))); err != nil {
			return goodput{}, err
		}
		if queued, deadLetters, err = f.look(ctx); err != nil {
			return goodput{}, err
		}
		if quiet++; queued > 0 {
			quiet = 0
		}
	}
	g := f.store.tally(receipts)
	g.behind, g.queued, g.deadLetters = behind, queued, f.deadLetters+deadLetters
	return g, nil
}

func (f *faultTrial) offer(ctx context.Context, requests int) (load.Receipts, error) {
	w := f.workload
	sender := load.Sender{Endpoint: f.collector.Endpoint(), Callers: w.callers, ItemsPerSecond: w.itemsPerSecond}
	if w.secure {
		sender.TLS = f.certificate.Load().Trusted() // the collector keeps the one that it started with
	}
	if w.fault.tenant != nil {
		for n := range requests {
			sender.Headers = append(sender.Headers, map[string]string{tenantKey: w.fault.tenant(n)})
		}
	}
	// A collector that keeps its callers waiting must not stretch the trial without end.
	ctx, cancel := context.WithTimeout(ctx, 2*f.duration()+time.Second)
	defer cancel()
	var encodeErr error
	random, n := rand.New(rand.NewPCG(f.seed, 0)), -1
	receipts, err := sender.Send(ctx, func() (request telemetry.Request, ok bool) {
		if n++; n == requests {
			n--
			return request, false
		}
		padding := 0
		if f.store.isBad(n * w.perRequest) {
			padding = w.fault.badResourceSize
		}
		request, encodeErr = w.numberedRequest(n, padding, random)
		return request, encodeErr == nil
	})
	return receipts, errors.Join(err, encodeErr)
}

// at waits until the load has run for a share of its time.
func (f *faultTrial) at(ctx context.Context, share float64) error {
	return pause(ctx, time.Duration((share-f.store.progress())*float64(f.store.length)))
}

func (f *faultTrial) killAndRestart(ctx context.Context) error {
	_, deadLetters, err := f.look(ctx)
	if err != nil {
		return err
	}
	f.deadLetters += deadLetters
	if err := f.collector.Kill(); err != nil {
		return err
	}
	return f.collector.Start(ctx)
}

// look returns the items that the running process has queued, and has made dead letters.
func (f *faultTrial) look(ctx context.Context) (queued, deadLetters int, err error) {
	scrape, err := f.collector.Scrape(ctx)
	if err != nil {
		return 0, 0, err
	}
	gauge, itemsEach := "otelcol_exporter_queue_size", f.workload.perRequest
	if f.contender.isCarrier() {
		gauge, itemsEach = "otelcol_exporter_carrier_queued_items", 1
	}
	if scrape[gauge] == nil {
		return 0, 0, errors.New("the collector does not report " + gauge)
	}
	return int(scrape.Sum(gauge)) * itemsEach, int(scrape.Sum("otelcol_exporter_carrier_dead_lettered_items")), nil
}

// tally sets what the store holds against the answers that the clients had.
func (s *store) tally(receipts load.Receipts) goodput {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := goodput{reordered: s.reordered, badCalls: s.badCalls, lateBatch: s.lateItems / max(1, s.lateCalls)}
	var delays []time.Duration
	distinct := 0
	for item, stored := range s.stored {
		if stored > 0 {
			distinct++
		}
		n := s.workload.requestOf(item)
		if n >= len(receipts) {
			break // the load was cut short
		}
		acknowledged := receipts[n].Err == nil
		if acknowledged {
			g.accepted++
		}
		switch {
		case s.isBad(item):
		case !acknowledged:
			g.turnedAway++
		case stored == 0:
			g.good++
		default:
			g.good++
			g.delivered++
			// Neighbours mostly share their delay, and one in ten is plenty for the median.
			delay := s.began.Add(stored).Sub(receipts[n].Sent)
			if g.worstDelay = max(g.worstDelay, delay); g.delivered%10 == 1 {
				delays = append(delays, delay)
			}
		}
	}
	if delays != nil {
		g.medianDelay = load.Percentile(delays, 50)
	}
	for n, receipt := range receipts {
		due := time.Duration(n*s.workload.perRequest) * time.Second / time.Duration(s.workload.itemsPerSecond)
		g.loadLag = max(g.loadLag, receipt.Sent.Sub(s.began)-due)
	}
	g.bytes = float64(s.sentBytes) / float64(max(1, receipts.Acknowledged().Size()))
	g.writes = float64(s.writes) / float64(max(1, distinct))
	return g
}
