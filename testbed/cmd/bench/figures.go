package main

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/montanaflynn/stats"
)

// A figure is a number worked out of a sample.
type figure struct {
	name         string
	of           func(sample) float64
	moreIsBetter bool
}

func microsPerItem(d time.Duration, s sample) float64 { return d.Seconds() * 1e6 / float64(s.items) }

var (
	cpuPerItem  = figure{name: "CPU µs/item", of: func(s sample) float64 { return microsPerItem(s.usage.CPU, s) }}
	fillCPU     = figure{name: "fill CPU µs/item", of: func(s sample) float64 { return microsPerItem(s.fillCPU, s) }}
	cpuShare    = figure{name: "CPU % of a core", of: func(s sample) float64 { return 100 * s.usage.CPU.Seconds() / s.elapsed.Seconds() }}
	itemRate    = figure{name: "items/s", of: func(s sample) float64 { return float64(s.items) / s.elapsed.Seconds() }, moreIsBetter: true}
	elapsed     = figure{name: "time s", of: func(s sample) float64 { return s.elapsed.Seconds() }}
	startTime   = figure{name: "start s", of: func(s sample) float64 { return s.startTime.Seconds() }}
	ack50       = figure{name: "ack p50 ms", of: func(s sample) float64 { return s.ack50.Seconds() * 1e3 }}
	ack99       = figure{name: "ack p99 ms", of: func(s sample) float64 { return s.ack99.Seconds() * 1e3 }}
	peakRSS     = figure{name: "peak RSS MiB", of: func(s sample) float64 { return float64(s.usage.PeakRSS) / miB }}
	wirePerItem = figure{name: "wire B/item", of: func(s sample) float64 { return float64(s.wireBytes) / float64(s.items) }}
	diskSize    = figure{name: "disk MiB", of: func(s sample) float64 { return float64(s.diskSize) / miB }}
	wakeUps     = figure{name: "wake-ups/s", of: func(s sample) float64 { return float64(s.usage.WakeUps) / s.elapsed.Seconds() }}
	writeRate   = figure{name: "written KiB/s", of: func(s sample) float64 { return float64(s.usage.DiskWritten) / 1024 / s.elapsed.Seconds() }}
	diskWritten = figure{name: "written MiB", of: func(s sample) float64 { return float64(s.usage.DiskWritten) / miB }}
)

// figures lists what a scenario reports. The first is the one that its chart shows.
func (s scenario) figures() []figure {
	switch s {
	case backlog:
		return []figure{cpuPerItem, itemRate, fillCPU, startTime, peakRSS, wirePerItem, diskSize, diskWritten}
	case idle:
		return []figure{cpuShare, diskWritten, peakRSS}
	case trickle:
		return []figure{wakeUps, writeRate, cpuShare, peakRSS}
	case offline:
		return []figure{elapsed, cpuPerItem, peakRSS, diskSize}
	default:
		return []figure{cpuPerItem, itemRate, ack50, ack99, peakRSS, wirePerItem, diskSize, diskWritten}
	}
}

// An outcome holds the samples of one workload, from all contenders and repeats.
type outcome struct {
	workload workload
	samples  []sample
}

// contenders lists those that have a sample, in the order of their first.
func (o outcome) contenders() []contender {
	var all []contender
	for _, s := range o.samples {
		if !slices.Contains(all, s.contender) {
			all = append(all, s.contender)
		}
	}
	return all
}

func (o outcome) values(f figure, c contender) stats.Float64Data {
	var values stats.Float64Data
	for _, s := range o.samples {
		if s.contender == c {
			values = append(values, f.of(s))
		}
	}
	return values
}

// best is the best median among some contenders, if any of them ran.
func (o outcome) best(f figure, among ...contender) (best float64, ok bool) {
	for _, c := range among {
		median, err := o.values(f, c).Median()
		if err == nil && (!ok || f.moreIsBetter == (median > best)) {
			best, ok = median, true
		}
	}
	return best, ok
}

// A target is a figure that Carrier is held to. With peers, the bounds are how many times better than the best of
// them it is, as a geometric mean over the cases. Without, they are ceilings on the figure itself.
type target struct {
	subject               contender // by default, carrier
	figure                figure
	peers                 []contender
	must, everyCase, goal float64
	unjudged              bool // only reported
}

// score is Carrier's ratio in one case, or its own figure if the target has no peers.
func (t target) score(o outcome) (float64, bool) {
	own, ok := o.best(t.figure, cmp.Or(t.subject, carrier))
	if !ok || t.peers == nil {
		return own, ok
	}
	peer, ok := o.best(t.figure, t.peers...)
	if t.figure.moreIsBetter {
		return own / peer, ok
	}
	return peer / own, ok
}

// judge sums up the scores of all cases.
func (t target) judge(scores stats.Float64Data) (overall float64, verdict string) {
	reaches := func(bound float64) bool { return overall <= bound }
	overall = slices.Max(scores)
	if t.peers != nil {
		overall = 1
		for _, score := range scores {
			overall *= math.Pow(score, 1/float64(len(scores)))
		}
		reaches = func(bound float64) bool { return overall >= bound && slices.Min(scores) >= t.everyCase }
	}
	switch {
	case !reaches(t.must):
		return overall, "missed"
	case !reaches(t.goal):
		return overall, "met"
	default:
		return overall, "goal met"
	}
}
