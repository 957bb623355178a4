package main

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Okabe and Ito's colours, which stay apart for colour-blind readers.
var (
	carrierColour = color.RGBA{R: 0x00, G: 0x72, B: 0xb2, A: 0xff}
	relayColour   = color.RGBA{R: 0x56, G: 0xb4, B: 0xe9, A: 0xff}
	otherColours  = []color.RGBA{
		{R: 0x99, G: 0x99, B: 0x99, A: 0xff},
		{R: 0xe6, G: 0x9f, B: 0x00, A: 0xff},
		{R: 0xd5, G: 0x5e, B: 0x00, A: 0xff},
		{R: 0xcc, G: 0x79, B: 0xa7, A: 0xff},
		{R: 0x00, G: 0x9e, B: 0x73, A: 0xff},
	}
)

// drawChart draws a group of bars for each case, with each family of contenders at its best.
// The file's extension chooses the format.
func drawChart(path string, s suite, outcomes []outcome) error {
	f := outcomes[0].workload.scenario.figures()[0]
	var peers []contender
	if len(s.targets) > 0 {
		f, peers = s.targets[0].figure, s.targets[0].peers
	}
	var families, cases []string
	members := map[string][]contender{}
	for _, o := range outcomes {
		cases = append(cases, o.workload.name)
		for _, c := range o.contenders() {
			if c.synced && !slices.Contains(peers, c) {
				continue // it would dwarf the bars that the suite is about
			}
			if members[c.family] == nil {
				families = append(families, c.family)
			}
			members[c.family] = append(members[c.family], c)
		}
	}
	slices.Reverse(cases) // the axis runs upwards

	plot.DefaultFont.Variant = "Sans"
	plotter.DefaultFont = plot.DefaultFont
	p := plot.New()
	p.X.Label.Text = f.name + " (less is better)"
	if f.moreIsBetter {
		p.X.Label.Text = f.name + " (more is better)"
	}
	p.Title.Text = s.title()
	p.NominalY(cases...)

	const bar vg.Length = 12
	var longest float64
	for i, family := range families {
		values := make(plotter.Values, len(cases))
		var tips plotter.XYLabels
		for j, o := range outcomes {
			if value, ok := o.best(f, members[family]...); ok {
				row := len(cases) - 1 - j
				values[row], longest = value, max(longest, value)
				tips.XYs, tips.Labels = append(tips.XYs, plotter.XY{X: value, Y: float64(row)}), append(tips.Labels, number(value))
			}
		}
		bars, err := plotter.NewBarChart(values, bar-1)
		if err != nil {
			return err
		}
		bars.Horizontal, bars.LineStyle.Width = true, 0
		bars.Offset = bar * (vg.Length(len(families)-1)/2 - vg.Length(i))
		bars.Color = otherColours[i%len(otherColours)]
		switch family {
		case carrier.family:
			bars.Color = carrierColour
		case relay.family:
			bars.Color = relayColour
		}
		labels, err := plotter.NewLabels(tips)
		if err != nil {
			return err
		}
		labels.Offset = vg.Point{X: 3, Y: bars.Offset}
		for k := range labels.TextStyle {
			labels.TextStyle[k].YAlign = draw.YCenter
		}
		p.Add(bars, labels)
		p.Legend.Add(family, bars)
	}
	// Aligned left, the legend survives a viewer whose font is wider.
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs, p.Legend.Padding = true, true, 430, 3
	p.X.Min, p.X.Max = 0, 1.7*longest // room for the legend
	p.Y.Padding = 8
	return p.Save(720, 100+bar*vg.Length(len(cases)*(len(families)+1)), path)
}
