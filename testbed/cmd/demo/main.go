// Demo puts Carrier and the stock OTLP exporter, both with their defaults, through a backend outage
// and a kill -9 under the same load. It prints what became of every span, and draws a timeline.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

// The load is light enough that the stock queue, of 1,000 requests, never fills: only the kill costs it data.
const (
	spansPerSecond  = 5000
	spansPerRequest = 250
)

var story = script{outage: 10 * time.Second, kill: 22 * time.Second, recovery: 30 * time.Second, end: 50 * time.Second}

func main() {
	binary := flag.String("collector", "../bin/otelcol-carrier", "the collector, which holds both exporters")
	chart := flag.String("chart", "../bin/demo.svg", "the SVG file to write")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, *binary, *chart)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, binary, chart string) error {
	chart, err := filepath.Abs(chart)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Two collectors get the same %s spans a second. One exports with Carrier, one with the\n"+
		"stock otlp_grpc exporter, both with default settings. This takes about a minute.\n\n", comma(spansPerSecond))
	t, err := story.play(ctx, out, binary)
	if err != nil {
		return err
	}
	printAccounts(out, t.last())
	if err := drawChart(chart, t); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nTimeline: %s\n", chart)
	if r := t.last().reports[carrier]; r.Missing > 0 || r.Unknown > 0 {
		return fmt.Errorf("%d spans were lost and %d altered by Carrier", r.Missing, r.Unknown)
	}
	return nil
}
