package lane

import (
	"encoding/binary"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// note is what a queued batch tells of its items without being opened. docs/format.md has its encoding.
type note struct {
	period otlpwire.Period
	counts []byte // a uvarint for each client's request: its items, so never 0
}

const periodSize = 1 + 4 + 8 + 8

func (n note) encode() string {
	var text []byte
	if le := binary.LittleEndian; n.period != (otlpwire.Period{}) {
		text = le.AppendUint32([]byte{0}, n.period.Resource)
		text = le.AppendUint64(le.AppendUint64(text, uint64(n.period.From)), uint64(n.period.To))
	}
	if len(text)+len(n.counts) <= logstore.MaxText {
		text = append(text, n.counts...)
	}
	return string(text)
}

func parseNote(text string) note {
	b, le := []byte(text), binary.LittleEndian
	if len(b) < periodSize || b[0] != 0 {
		return note{counts: b}
	}
	return note{otlpwire.Period{Resource: le.Uint32(b[1:]), From: int64(le.Uint64(b[5:])), To: int64(le.Uint64(b[13:]))}, b[periodSize:]}
}
