package main

import (
	"bytes"
	"fmt"
	"image/color"
	"os"

	xfont "golang.org/x/image/font"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const chartWidth, chartHeight vg.Length = 690, 330

var (
	// Okabe and Ito's blue and vermilion, which stay apart for colour-blind readers.
	colours = [...]color.Color{carrier: color.RGBA{G: 0x72, B: 0xb2, A: 0xff}, stock: color.RGBA{R: 0xd5, G: 0x5e, A: 0xff}}
	// The stock line is the wider and lies below, so that both show where they coincide.
	lineWidths = [...]vg.Length{carrier: 2, stock: 4.5}
	ink        = color.Gray{Y: 0x22}
	faintInk   = color.Gray{Y: 0x5c}
	shade      = color.Gray{Y: 0xec}
)

// drawChart plots what each side owes the backend over time. What it still owes at the end is lost.
func drawChart(path string, t *timeline) error {
	plot.DefaultFont.Variant = "Sans"
	p := plot.New()
	var peak float64
	var lines []plot.Plotter
	for _, which := range []int{stock, carrier} {
		line := &plotter.Line{Color: colours[which], Width: lineWidths[which]}
		for _, s := range t.samples {
			owed := float64(s.reports[which].Missing)
			line.XYs, peak = append(line.XYs, plotter.XY{X: s.at.Seconds(), Y: owed}), max(peak, owed)
		}
		lines = append(lines, line)
	}
	top := 1.15 * peak
	from, kill, to := t.outage.Seconds(), t.kill.Seconds(), t.recovery.Seconds()
	p.Add(
		&plotter.Polygon{XYs: []plotter.XYs{{{X: from}, {X: from, Y: top}, {X: to, Y: top}, {X: to}}}, Color: shade},
		&plotter.Line{XYs: plotter.XYs{{X: kill}, {X: kill, Y: top}}, Color: ink, Width: 1, Dashes: []vg.Length{4, 3}},
	)
	p.Add(lines...)
	p.X.Min = 0
	p.X.Tick.Marker = ticks(func(v float64) string { return fmt.Sprintf("%.0f s", v) })
	p.Y.Tick.Marker = ticks(func(v float64) string { return comma(int(v)) })
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Color, axis.Tick.Color, axis.Tick.Length = faintInk, faintInk, 4
		axis.Tick.Label.Color, axis.Tick.Label.Font.Size = faintInk, 11
	}

	svg := vgsvg.New(chartWidth, chartHeight)
	page := draw.New(svg)
	page.SetColor(color.White) // a ground of its own, so that it reads the same on a dark page
	page.Fill(page.Path())
	frame := draw.Crop(page, 18, -180, 46, -72)
	p.Draw(frame)
	annotate(page, p, p.DataCanvas(frame), t)

	var file bytes.Buffer
	if _, err := svg.WriteTo(&file); err != nil {
		return err
	}
	// Few viewers have the font that the text was laid out in. These have the same metrics.
	return os.WriteFile(path, bytes.ReplaceAll(file.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,Helvetica,sans-serif")), 0o644)
}

func annotate(page draw.Canvas, p *plot.Plot, data draw.Canvas, t *timeline) {
	write := func(x, y, size vg.Length, weight xfont.Weight, colour color.Color, words string) {
		face := font.From(plot.DefaultFont, size)
		face.Weight = weight
		page.FillText(text.Style{Color: colour, Font: face, Handler: plot.DefaultTextHandler}, vg.Point{X: x, Y: y}, words)
	}
	const plain, bold = xfont.WeightNormal, xfont.WeightBold
	x, y := p.Transforms(&data)
	write(18, chartHeight-30, 16, bold, ink, "A backend outage, with a kill -9 in the middle")
	write(18, chartHeight-48, 12, plain, faintInk, "Spans that the collector has acknowledged and the backend has not received")
	write(x(t.outage.Seconds())+5, data.Max.Y-16, 12, plain, ink, "backend down")
	write(x(t.kill.Seconds())-16, data.Max.Y+3, 12, bold, ink, "kill -9")
	for which, r := range t.last().reports {
		end := y(float64(r.Missing))
		write(data.Max.X+10, end+6, 15, bold, colours[which], comma(r.Missing)+" lost")
		write(data.Max.X+10, end-8, 12, plain, colours[which], [...]string{carrier: "Carrier", stock: "Stock exporter, default queue"}[which])
	}
	write(18, 24, 10, plain, faintInk, comma(spansPerSecond)+" spans a second, default settings on both sides. Retry timers are random, so the time to catch up varies.")
	write(18, 11, 10, plain, faintInk, "The stock queue is in memory by default. With the file_storage extension it survives a kill too.")
}

// ticks keeps the major ticks, with labels of its own.
func ticks(label func(float64) string) plot.TickerFunc {
	return func(low, high float64) (major []plot.Tick) {
		for _, tick := range (plot.DefaultTicks{}).Ticks(low, high) {
			if !tick.IsMinor() {
				major = append(major, plot.Tick{Value: tick.Value, Label: label(tick.Value)})
			}
		}
		return major
	}
}
