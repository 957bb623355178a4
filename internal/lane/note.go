package lane

import (
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// note is what a queued batch tells of its items without being opened. docs/format.md has its encoding.
type note struct {
	period otlpwire.Period
	counts []byte // a uvarint for each client's request: its items, so never 0
}

func (n note) encode() string {
	var text []byte
	if n.period != (otlpwire.Period{}) {
		text = n.period.Append([]byte{0})
	}
	if len(text)+len(n.counts) <= logstore.MaxText {
		text = append(text, n.counts...)
	}
	return string(text)
}

func parseNote(text string) note {
	b := []byte(text)
	if len(b) <= otlpwire.PeriodSize || b[0] != 0 {
		return note{counts: b}
	}
	return note{otlpwire.ParsePeriod(b[1:]), b[1+otlpwire.PeriodSize:]}
}
