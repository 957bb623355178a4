package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/otelcarrier/carrier/testbed/ledger"
)

const rowInterval = 5 * time.Second

// progress writes a row now and then. Between rows, a terminal also gets a live bar for each side.
type progress struct {
	out   io.Writer
	rowAt time.Duration
	live  *mpb.Progress // nil after a row: the bars make way for each, since mpb passes text on only to a terminal
	bars  [len(names)]*mpb.Bar
}

func newProgress(out io.Writer) *progress {
	fmt.Fprintln(out, "Spans acknowledged and not yet at the backend:")
	printRow(out, "", names[carrier], names[stock], "")
	return &progress{out: out}
}

func (p *progress) show(s sample) {
	if s.at/rowInterval > p.rowAt/rowInterval {
		p.announce(s, "")
	}
	if p.live == nil {
		p.addBars()
	}
	for i, r := range s.reports {
		p.bars[i].SetTotal(int64(r.Acknowledged), false)
		p.bars[i].SetCurrent(int64(delivered(r)))
	}
}

func (p *progress) announce(s sample, event string) {
	p.clear()
	p.rowAt = s.at
	printRow(p.out, fmt.Sprintf("%.0f s", s.at.Seconds()), comma(s.reports[carrier].Missing), comma(s.reports[stock].Missing), event)
}

func (p *progress) addBars() {
	p.live = mpb.New(mpb.WithOutput(p.out), mpb.WithRefreshRate(sampleInterval))
	for i, name := range names {
		p.bars[i] = p.live.AddBar(0, mpb.BarWidth(30), // with no total to reach, it lasts until clear
			mpb.PrependDecorators(decor.Name(name, decor.WCSyncWidthR)),
			mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string {
				return fmt.Sprintf("%s of %s delivered", humanize.Comma(s.Current), humanize.Comma(s.Total))
			})))
	}
}

func (p *progress) clear() {
	if p.live == nil {
		return
	}
	for _, bar := range p.bars {
		bar.Abort(true)
	}
	p.live.Wait()
	p.live = nil
}

func printAccounts(out io.Writer, end sample) {
	fmt.Fprintln(out)
	printRow(out, "Spans", names[carrier], names[stock], "")
	for _, line := range []struct {
		name, note string
		count      func(ledger.Report) int
	}{
		{"offered", "", func(r ledger.Report) int { return r.Offered }},
		{"got an error", "during the restart; not retried", func(r ledger.Report) int { return r.Offered - r.Acknowledged }},
		{"acknowledged", "", func(r ledger.Report) int { return r.Acknowledged }},
		{"  delivered", "", delivered},
		{"  lost", "", func(r ledger.Report) int { return r.Missing }},
		{"duplicates", "", func(r ledger.Report) int { return r.Duplicates }},
	} {
		printRow(out, line.name, comma(line.count(end.reports[carrier])), comma(line.count(end.reports[stock])), line.note)
	}
	fmt.Fprintln(out, "\nThe stock exporter's default queue is in memory. With the file_storage extension it\n"+
		"survives a kill too; `make bench` compares what that costs.")
}

func printRow(out io.Writer, name, left, right, note string) {
	fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf("%-12s %9s %15s   %s", name, left, right, note), " "))
}

// delivered counts the acknowledged items that have arrived.
func delivered(r ledger.Report) int { return r.Acknowledged - r.Missing }

func comma(n int) string { return humanize.Comma(int64(n)) }
