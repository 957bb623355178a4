package main

import (
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/otelcarrier/carrier/internal/engine"
)

// lineInterval spaces the lines of progress, and those about failures.
const lineInterval = 5 * time.Second

// progress shows a drain: as a bar on a terminal, and elsewhere as a line now and then.
type progress struct {
	io.Writer               // for lines, which appear above the bar
	bars      *mpb.Progress // nil without a terminal
	bar       *mpb.Bar

	lineAt    time.Time
	failure   string
	failureAt time.Time
}

func newProgress(con *console) *progress {
	p := &progress{Writer: zapcore.Lock(zapcore.AddSync(con.err)), lineAt: time.Now()}
	if con.canDraw {
		p.bars = mpb.New(mpb.WithOutput(con.err), mpb.WithAutoRefresh())
		// With no total to reach, the bar lasts until close.
		p.bar = p.bars.AddBar(0,
			mpb.PrependDecorators(decor.Any(func(s decor.Statistics) string { return fraction(s.Current, s.Total) })),
			mpb.AppendDecorators(decor.Percentage(decor.WCSyncSpace), decor.AverageETA(decor.ET_STYLE_GO, decor.WCSyncSpace)))
		p.Writer = p.bars
	}
	return p
}

func fraction(done, total int64) string { return humanize.Comma(done) + " of " + countItems(total) }

// show also writes a failure that is new, unless another has just been written.
func (p *progress) show(now engine.Progress) {
	done, total := now.Settled(), now.Settled()+now.Left-now.Refused
	if p.bar != nil {
		p.bar.SetTotal(total, false)
		p.bar.SetCurrent(done)
	} else if time.Since(p.lineAt) >= lineInterval {
		p.lineAt = time.Now()
		writeLines(p, fraction(done, total))
	}
	if now.Failure != p.failure && time.Since(p.failureAt) >= lineInterval {
		p.failure, p.failureAt = now.Failure, time.Now()
		writeLines(p, p.failure)
	}
}

func (p *progress) close(result engine.Progress) {
	p.failureAt = time.Time{}
	if p.show(result); p.bar != nil {
		p.bar.Abort(false)
		p.bars.Wait()
	}
}

// newLogger writes each message from a level on as a plain line.
func newLogger(w io.Writer, level zapcore.Level) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(w), level))
}
