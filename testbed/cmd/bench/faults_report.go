package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// lightLoad is the rate of items up to which a trial need not wait for its turn.
const lightLoad = 1000

// keepingUp is how far behind the load a contender may be when the load ends.
const keepingUp = 3 * time.Second

// runFaults runs the trials side by side, and returns the cases of which all succeeded.
func (o *options) runFaults(ctx context.Context, workloads []workload) ([]outcome, error) {
	var (
		trials sync.WaitGroup
		// A trial takes a few percent of a core while its load runs, and next to nothing while it waits afterwards.
		loading = make(chan struct{}, o.parallel)
		mu      sync.Mutex
	)
	all, failures := make([]outcome, len(workloads)), make([]error, len(workloads))
	for i, w := range workloads {
		all[i] = outcome{workload: w, samples: make([]sample, len(w.contenders))}
		for j, c := range w.contenders {
			release := func() {}
			if w.itemsPerSecond > lightLoad {
				loading <- struct{}{}
				release = sync.OnceFunc(func() { <-loading })
			}
			trials.Go(func() {
				t := trial{options: o, workload: w, contender: c, loadEnded: release}
				defer release()
				samples, err := t.run(ctx)
				mu.Lock()
				defer mu.Unlock()
				if err != nil {
					failures[i] = errors.Join(failures[i], fmt.Errorf("%s, %s: %w", w.name, c.name, err))
					return
				}
				all[i].samples[j] = samples[0]
				fmt.Fprintf(o.progress, "%s %s: %s\n", w.name, c.name, strings.Join(w.fault.cells(samples[0]), " | "))
			})
		}
	}
	trials.Wait()
	var outcomes []outcome
	for i, result := range all {
		if failures[i] == nil {
			outcomes = append(outcomes, result)
		}
	}
	return outcomes, errors.Join(failures...)
}

func (r *report) faults(outcomes []outcome) {
	var rows [][]string
	var misses []string
	for _, o := range outcomes {
		w := o.workload
		label := fmt.Sprintf("`%s`: %s", w.name, w.fault.about)
		for _, s := range o.samples {
			rows = append(rows, append([]string{label, s.contender.name}, w.fault.cells(s)...))
			label = ""
		}
		if missed := o.misses(); missed != nil {
			misses = append(misses, fmt.Sprintf("- `%s`: %s", w.name, strings.Join(missed, "; ")))
		}
	}
	r.table(2, []string{
		"The backend", "Exporter", "Good items delivered", "Keeps up", "Delay in s, median / worst",
		"Bytes sent / accepted", "Writes an item", "Dead letters", "Reordered", "Also",
	}, rows)
	if misses != nil {
		r.paragraph("Carrier misses its bounds in these cases:\n\n%s", strings.Join(misses, "\n"))
	}
}

func (f *fault) cells(s sample) []string {
	g := s.goodput
	keepsUp, deadLetters := "yes", ""
	if g.behind > keepingUp {
		keepsUp = fmt.Sprintf("%.0f s behind", g.behind.Seconds())
	}
	if g.turnedAway > 0 && !f.must.mayTurnAway {
		keepsUp = "no"
	}
	if s.contender.isCarrier() {
		deadLetters = count(g.deadLetters)
	}
	var also []string
	if f.remark != nil {
		also = append(also, f.remark(g))
	}
	if g.queued > 0 {
		also = append(also, count(g.queued)+" still queued")
	}
	if g.turnedAway > 0 {
		also = append(also, count(g.turnedAway)+" turned away")
	}
	if g.loadLag > keepingUp {
		also = append(also, fmt.Sprintf("**the load ran %.0f s late**", g.loadLag.Seconds()))
	}
	return []string{
		percent(g.share()), keepsUp, fmt.Sprintf("%.1f / %.1f", g.medianDelay.Seconds(), g.worstDelay.Seconds()),
		fmt.Sprintf("%.2f", g.bytes), fmt.Sprintf("%.2f", g.writes), deadLetters, count(g.reordered), strings.Join(also, "; "),
	}
}

// share is that of the good items that was delivered.
func (g goodput) share() float64 { return float64(g.delivered) / float64(max(1, g.good)) }

func count(n int) string { return humanize.Comma(int64(n)) }

// percent rounds down, so that only all is 100%.
func percent(share float64) string { return humanize.Ftoa(math.Floor(share*1e4)/100) + "%" }

// bounds are what Carrier must keep to under a fault, besides delivering what the stock exporter delivers and
// keeping up where that does. A zero field sets no bound.
type bounds struct {
	delivered     float64 // share of the good items
	ofOneSender   float64 // share of what it delivers with one sender, in place of the stock exporter's
	keepsUp       bool
	empties       bool // its queue, by the end
	ordered       bool
	delay         time.Duration
	bytes, writes float64
	deadLetters   float64 // share of the accepted items
	keepsBadItems bool    // in the queue, not as dead letters
	badCalls      int
	lateBatch     int
	// mayTurnAway excuses requests that clients sent while the collector was down.
	mayTurnAway bool
}

func (o outcome) goodputOf(among ...contender) (goodput, bool) {
	for _, s := range o.samples {
		if slices.Contains(among, s.contender) {
			return s.goodput, true
		}
	}
	return goodput{}, false
}

// misses lists the bounds that Carrier breaks.
func (o outcome) misses() (missed []string) {
	g, ran := o.goodputOf(carrier)
	if !ran {
		return nil
	}
	must := o.workload.fault.must
	if stock, ran := o.goodputOf(memoryQueue[0], fileStorage[0]); ran && must.ofOneSender == 0 {
		must.delivered = max(must.delivered, stock.share())
		must.keepsUp = must.keepsUp || stock.behind <= keepingUp && stock.share() == 1
	}
	if single, ran := o.goodputOf(oneSender); ran {
		must.delivered = max(must.delivered, must.ofOneSender*single.share())
	}
	check := func(broken bool, format string, args ...any) {
		if broken {
			missed = append(missed, fmt.Sprintf(format, args...))
		}
	}
	check(g.share() < must.delivered, "delivers %s, under %s", percent(g.share()), percent(must.delivered))
	check(g.turnedAway > 0 && !must.mayTurnAway, "turns %s good items away", count(g.turnedAway))
	check(must.keepsUp && g.behind > keepingUp, "falls behind")
	check(must.empties && g.queued > 0, "keeps data that the backend has")
	check(must.delay > 0 && g.worstDelay > must.delay, "an item waits over %v", must.delay)
	check(must.bytes > 0 && g.bytes > must.bytes, "sends over %v times the bytes", must.bytes)
	check(must.writes > 0 && g.writes > must.writes, "writes an item over %v times", must.writes)
	check(must.deadLetters > 0 && float64(g.deadLetters) > must.deadLetters*float64(g.accepted), "over %s dead letters", percent(must.deadLetters))
	check(must.keepsBadItems && g.deadLetters > 0, "makes dead letters")
	check(must.badCalls > 0 && g.badCalls > must.badCalls, "sends the bad data over %d times", must.badCalls)
	check(g.lateBatch < must.lateBatch, "requests stay under %s items", count(must.lateBatch))
	check(must.ordered && g.reordered > 0, "reorders")
	return missed
}
