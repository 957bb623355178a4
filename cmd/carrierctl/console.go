package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"
)

// console is the standard streams. Results go to out, and all else to err.
type console struct {
	in       io.Reader
	out, err io.Writer
	canAsk   bool // in is a terminal
	canClear bool // out is a terminal
	canDraw  bool // err is a terminal
}

func (c *console) say(format string, args ...any) { writeLines(c.out, fmt.Sprintf(format, args...)) }

func (c *console) note(format string, args ...any) { writeLines(c.err, fmt.Sprintf(format, args...)) }

func writeLines(w io.Writer, text string) {
	var b strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		b.WriteString(printable(line) + "\n")
	}
	_, _ = io.WriteString(w, b.String())
}

// table writes rows, of which the first is the heading, in columns.
func (c *console) table(rows [][]string) {
	w := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush()
}

// printable escapes all that a terminal could act on, or would hide.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// shortened keeps one long name from widening a whole table.
func shortened(text string) string {
	const most = 80
	if utf8.RuneCountInString(text) <= most {
		return text
	}
	return string([]rune(text)[:most-3]) + "..."
}

func countItems(n int64) string {
	if n == 1 {
		return "1 item"
	}
	return humanize.Comma(n) + " items"
}

// distance returns how far a time is from now.
func distance(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	d := time.Since(t).Abs().Round(time.Second)
	if d >= time.Hour {
		d = d.Round(time.Minute)
	}
	return str2duration.String(d)
}
