package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/montanaflynn/stats"
)

// report is Markdown.
type report struct{ strings.Builder }

func (r *report) paragraph(format string, args ...any) { fmt.Fprintf(r, format+"\n\n", args...) }

// table has labels columns of text on the left, and numbers in the others.
func (r *report) table(labels int, header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	rule := append(slices.Repeat([]string{"---"}, labels), slices.Repeat([]string{"--:"}, len(header)-labels)...)
	for _, row := range append([][]string{header, rule}, rows...) {
		fmt.Fprintf(r, "| %s |\n", strings.Join(row, " | "))
	}
	r.WriteString("\n")
}

func (r *report) suite(s suite, outcomes []outcome) {
	r.paragraph("## %s\n\n%s", s.title(), s.about)
	if s.isOfFaults() {
		r.faults(outcomes)
		return
	}
	r.measurements(s.figures, outcomes)
	r.targets(s.targets, outcomes)
}

func (r *report) measurements(figures []figure, outcomes []outcome) {
	if figures == nil {
		figures = outcomes[0].workload.scenario.figures()
	}
	header := []string{"case", "contender"}
	for _, f := range figures {
		header = append(header, f.name)
	}
	var rows [][]string
	for _, o := range outcomes {
		for _, c := range o.contenders() {
			row := []string{o.workload.name, c.name}
			for _, f := range figures {
				row = append(row, withSpread(o.values(f, c)))
			}
			rows = append(rows, row)
		}
	}
	r.table(2, header, rows)
}

// targets gives a column to each target: its score in every case, then its verdict.
func (r *report) targets(targets []target, outcomes []outcome) {
	header := []string{"Carrier"}
	var rows [][]string
	for _, o := range outcomes {
		rows = append(rows, []string{o.workload.name})
	}
	summary := [][]string{{"**overall**"}, {"must reach"}, {"goal"}, {"verdict"}}
	for _, t := range targets {
		var scores stats.Float64Data
		cells := make([]string, len(outcomes))
		for i, o := range outcomes {
			if score, ok := t.score(o); ok {
				scores, cells[i] = append(scores, score), t.format(score)
			}
		}
		if scores == nil {
			continue
		}
		header = append(header, t.title())
		for i, cell := range cells {
			rows[i] = append(rows[i], cell)
		}
		overall, verdict := t.judge(scores)
		must := t.format(t.must)
		if t.everyCase > 0 {
			must += ", no case under " + t.format(t.everyCase)
		}
		goal := t.format(t.goal)
		if t.unjudged {
			must, goal, verdict = "", "", ""
		}
		for i, cell := range []string{"**" + t.format(overall) + "**", must, goal, verdict} {
			summary[i] = append(summary[i], cell)
		}
	}
	if len(header) == 1 {
		return
	}
	if !targets[0].unjudged {
		rows = append(rows, summary...)
	}
	r.table(1, header, rows)
}

func (t target) title() string {
	name := t.figure.name
	if t.subject.name != "" {
		name = t.subject.name + ", " + name
	}
	switch {
	case t.peers == nil:
		return name
	case t.peers[0].batched:
		return name + ": times better than stock with batch"
	default:
		return name + ": times better than " + t.peers[0].family
	}
}

func (t target) format(score float64) string {
	if t.peers == nil {
		return number(score)
	}
	return number(score) + "x"
}

// withSpread is the median and, of several values, half their range as a share of it.
func withSpread(values stats.Float64Data) string {
	median, _ := values.Median() // there is at least one
	if len(values) == 1 || median == 0 {
		return number(median)
	}
	return fmt.Sprintf("%s ±%.0f%%", number(median), 50*(slices.Max(values)-slices.Min(values))/median)
}

// number keeps three significant digits.
func number(value float64) string {
	if math.IsInf(value, 0) || math.IsNaN(value) {
		return fmt.Sprint(value)
	}
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", value), 64)
	return humanize.Commaf(rounded)
}
