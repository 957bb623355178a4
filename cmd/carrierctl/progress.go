package main

import (
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// lineInterval spaces the lines of progress, and those about refusals.
const lineInterval = 5 * time.Second

// progress shows a drain: as a bar on a terminal, and elsewhere as a line now and then.
type progress struct {
	io.Writer // for lines, which appear above the bar
	total     int64
	bars      *mpb.Progress // nil without a terminal
	bar       *mpb.Bar

	lineAt    time.Time
	refusal   string
	refusalAt time.Time
}

func newProgress(con *console, total int64) *progress {
	p := &progress{Writer: zapcore.Lock(zapcore.AddSync(con.err)), total: total, lineAt: time.Now()}
	if con.canDraw {
		p.bars = mpb.New(mpb.WithOutput(con.err), mpb.WithAutoRefresh())
		// With no total to reach, the bar lasts until close.
		p.bar = p.bars.AddBar(0,
			mpb.PrependDecorators(decor.Any(func(s decor.Statistics) string { return p.fraction(s.Current) })),
			mpb.AppendDecorators(decor.Percentage(decor.WCSyncSpace), decor.AverageETA(decor.ET_STYLE_GO, decor.WCSyncSpace)))
		p.bar.SetTotal(total, false)
		p.Writer = p.bars
	}
	return p
}

func (p *progress) fraction(done int64) string {
	return humanize.Comma(done) + " of " + countItems(p.total)
}

func (p *progress) show(done int64) {
	if p.bar != nil {
		p.bar.SetCurrent(done)
	} else if time.Since(p.lineAt) >= lineInterval {
		p.lineAt = time.Now()
		writeLines(p, p.fraction(done))
	}
}

// showRefusal writes a refusal that is new, unless another has just been written.
func (p *progress) showRefusal(refusal *string) {
	if refusal != nil && *refusal != p.refusal && time.Since(p.refusalAt) >= lineInterval {
		p.refusal, p.refusalAt = *refusal, time.Now()
		writeLines(p, p.refusal)
	}
}

func (p *progress) close() {
	if p.bar != nil {
		p.bar.Abort(false)
		p.bars.Wait()
	}
}

// newLogger writes each message from a level on as a plain line.
func newLogger(w io.Writer, level zapcore.Level) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(w), level))
}
