// Bench measures Carrier beside the stock exporter, in the same binary and on the same data.
// It prints Markdown on standard output and its progress on standard error. It needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// poolSize is how much distinct data a case cycles through: far more than a batch or a codec's window.
const poolSize = 32 * miB

type options struct {
	binary, carrierctl string
	baseline, floor    string
	dir, out, profiles string
	suites             string
	cases, contenders  *regexp.Regexp
	repeats, parallel  int
	scale              float64
	seed               uint64
	recordings         telemetry.Recordings
	progress           io.Writer
}

func main() {
	debug.SetGCPercent(400) // this process shares its cores with the collector
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions(args []string, progress io.Writer) (*options, error) {
	o := &options{cases: regexp.MustCompile(""), contenders: regexp.MustCompile(""), recordings: telemetry.Recordings{}, progress: progress}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(progress)
	flags.StringVar(&o.binary, "collector", "../bin/otelcol-carrier", "the collector to measure")
	flags.StringVar(&o.carrierctl, "carrierctl", "../bin/carrierctl", "the offline tool to measure")
	flags.StringVar(&o.baseline, "baseline", "", "another `collector`, such as the last release, whose Carrier runs each case too")
	flags.StringVar(&o.floor, "floor", "../bin/floor", "the program that only receives and inflates")
	flags.StringVar(&o.suites, "suites", "headline", "comma-separated, out of "+suiteNames())
	flags.TextVar(o.cases, "cases", o.cases, "run the cases whose names match this `regexp`")
	flags.TextVar(o.contenders, "contenders", o.contenders, "run the contenders whose names match this `regexp`")
	flags.IntVar(&o.repeats, "repeats", 3, "runs of each case by each contender")
	flags.IntVar(&o.parallel, "parallel", 12*runtime.NumCPU(), "loads of the faults suite that run at once")
	flags.Float64Var(&o.scale, "scale", 1, "multiply the size and the time limit of each case")
	flags.Uint64Var(&o.seed, "seed", 1, "seed of the generated data")
	flags.Var(o.recordings, "recording", telemetry.RecordingsUsage)
	flags.StringVar(&o.dir, "dir", os.TempDir(), "the `folder` for the queues, on the disk to measure")
	flags.StringVar(&o.out, "out", "", "save the report, and an SVG chart for each suite, in this `folder`")
	flags.StringVar(&o.profiles, "profiles", "", "save a CPU profile of each case and contender's last process in this `folder`")
	switch err := flags.Parse(args); {
	case err != nil:
		return nil, err
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.repeats < 1 || o.parallel < 1 || !(o.scale > 0):
		return nil, errors.New("-repeats, -parallel and -scale must be above 0")
	}
	return o, nil
}

func suiteNames() string {
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	return strings.Join(slices.Compact(names), ", ")
}

// plan returns the suites with only their chosen cases, each of which lists its chosen contenders.
func (o *options) plan() ([]suite, error) {
	var plan []suite
	for name := range strings.SplitSeq(o.suites, ",") {
		known := false
		for _, s := range suites {
			if strings.EqualFold(s.name, strings.TrimSpace(name)) {
				known = true
				if s = o.choose(s); s.workloads != nil {
					plan = append(plan, s)
				}
			}
		}
		if !known {
			return nil, fmt.Errorf("no suite %q: there are %s", name, suiteNames())
		}
	}
	if plan == nil {
		return nil, errors.New("-cases and -contenders leave nothing to run")
	}
	return plan, nil
}

func (o *options) choose(all suite) suite {
	s := all
	s.workloads = nil
	for _, w := range all.workloads {
		if w.contenders == nil {
			w.contenders = s.contenders
		}
		w.contenders = slices.Clone(w.contenders)
		if o.baseline != "" && w.scenario != offline {
			w.contenders = append(w.contenders, baseline)
		}
		w.contenders = slices.DeleteFunc(w.contenders, func(c contender) bool { return !o.contenders.MatchString(c.name) })
		if o.cases.MatchString(w.name) && len(w.contenders) > 0 {
			s.workloads = append(s.workloads, w)
		}
	}
	const noCostlier = 1 / 1.05
	s.targets = append(slices.Clone(s.targets), target{figure: cpuPerItem, peers: []contender{baseline}, must: noCostlier, everyCase: noCostlier, goal: 1})
	return s
}

func run(ctx context.Context, args []string, stdout, progress io.Writer) error {
	o, err := parseOptions(args, progress)
	if err != nil {
		return err
	}
	plan, err := o.plan()
	if err != nil {
		return err
	}
	for _, dir := range []string{o.out, o.profiles} {
		if dir != "" {
			if err := os.MkdirAll(dir, 0o755); err != nil {
				return err
			}
		}
	}

	var r report
	r.paragraph("`%s` on %s/%s with %d cores. Unless a suite says otherwise, medians of %d interleaved runs, ± half their range.",
		strings.Join(append([]string{"bench"}, args...), " "), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), o.repeats)
	// A case that fails is left out whole, and the others still run.
	var failures []error
	for _, s := range plan {
		outcomes, err := o.runSuite(ctx, s)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failures = append(failures, err)
		for _, w := range s.workloads {
			if !slices.ContainsFunc(outcomes, func(o outcome) bool { return o.workload.name == w.name }) {
				r.paragraph("**%s failed.**", w.name)
			}
		}
		if outcomes == nil {
			continue
		}
		r.suite(s, outcomes)
		if o.out != "" && !s.isOfFaults() {
			failures = append(failures, drawChart(filepath.Join(o.out, s.title()+".svg"), s, outcomes))
		}
	}
	if o.out != "" {
		failures = append(failures, os.WriteFile(filepath.Join(o.out, "report.md"), []byte(r.String()), 0o644))
	}
	_, err = io.WriteString(stdout, r.String())
	return errors.Join(append(failures, err)...)
}

// runSuite returns the outcomes of the cases that did not fail.
func (o *options) runSuite(ctx context.Context, s suite) ([]outcome, error) {
	if s.isOfFaults() {
		return o.runFaults(ctx, s.workloads)
	}
	repeats := o.repeats
	if s.once {
		repeats = 1
	}
	var outcomes []outcome
	var failures []error
	for _, w := range s.workloads {
		result, err := o.runCase(ctx, w, repeats)
		if ctx.Err() != nil {
			break
		}
		if failures = append(failures, err); err == nil {
			outcomes = append(outcomes, result)
		}
	}
	return outcomes, errors.Join(failures...)
}

// pool returns the requests that a case cycles through.
func (o *options) pool(w workload) []telemetry.Request {
	source := telemetry.Generator{Seed: o.seed, Pods: w.sources}.Source(w.signal)
	if recording := o.recordings[w.signal]; recording != nil && w.sources == 0 {
		source = telemetry.Once(recording...)
	}
	source = source.Cut(w.perRequest).Compress(w.clientEncoding)
	pool := source.Bytes(min(poolSize, int64(float64(w.size)*o.scale)+1)).Collect()
	// Whole rounds of scrapes, so that no source comes early when the cycle begins again.
	for w.sources > 0 && len(pool)%w.sources != 0 {
		request, _ := source()
		pool = append(pool, request)
	}
	return pool
}

// runCase lets the contenders take turns, so that a change in the machine's mood meets them all.
func (o *options) runCase(ctx context.Context, w workload, repeats int) (outcome, error) {
	pool := o.pool(w)
	result := outcome{workload: w}
	for repeat := range repeats {
		for _, c := range w.contenders {
			t := trial{options: o, workload: w, contender: c, pool: pool}
			samples, err := t.run(ctx)
			if err != nil {
				return outcome{}, fmt.Errorf("%s, %s: %w", w.name, c.name, err)
			}
			lead := w.scenario.figures()[0]
			for _, s := range samples {
				fmt.Fprintf(o.progress, "%s %d/%d %s: %s %s\n", w.name, repeat+1, repeats, s.contender.name, number(lead.of(s)), lead.name)
			}
			result.samples = append(result.samples, samples...)
		}
	}
	return result, nil
}
