// Package otlpwire works on OTLP export requests as protobuf bytes: it encodes,
// counts, cuts and compresses them.
//
// A request for traces, metrics or logs is one repeated field, so requests laid
// end to end are a request too, holding their items in the same order.
package otlpwire

// Signal is a kind of telemetry. Its values are stored on disk.
type Signal uint8

// The signals.
const (
	Traces Signal = iota
	Metrics
	Logs
	Profiles
)

// Signals lists every signal.
var Signals = [...]Signal{Traces, Metrics, Logs, Profiles}

func (s Signal) String() string {
	if int(s) >= len(Signals) {
		return "unknown"
	}
	return [...]string{"traces", "metrics", "logs", "profiles"}[s]
}

// Divisible reports whether the signal's requests can be concatenated and cut.
// Those of profiles cannot: each has a dictionary that its items point into.
func (s Signal) Divisible() bool { return s != Profiles }
