// Package reply says what a backend's answer means, whatever protocol carried it.
package reply

import (
	"time"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Verdict is what a reply says about a request.
type Verdict uint8

// The verdicts.
const (
	// Delivered means that the backend took the request, except for Outcome.Rejected items.
	Delivered Verdict = iota
	// Unreachable means that nothing was sent: there is no connection, no credential or no running exporter.
	Unreachable
	// Unavailable is a reply that OTLP calls retryable, a wrong credential or address, or a
	// connection that broke under the request. It never costs data.
	Unavailable
	// TimedOut means that no reply came in time, perhaps because the request is big for the link.
	TimedOut
	// TooLarge is an explicit size error.
	TooLarge
	// Exhausted is RESOURCE_EXHAUSTED with no further word: either size or overload.
	Exhausted
	// Invalid blames the data: 400 or INVALID_ARGUMENT.
	Invalid
	// Failed is any other refusal, such as 500, INTERNAL or 403. Either side may be at fault.
	Failed
)

// Outcome is the result of one request.
type Outcome struct {
	Verdict Verdict
	// Reason is the reply in one line that is safe to log: bounded, escaped, free of secrets.
	// It is empty for a full delivery without a warning.
	Reason string
	// RetryAfter is the pause that the backend asked for, or 0.
	RetryAfter time.Duration
	// Rejected counts the items that a Delivered request lost to a partial success.
	Rejected int
	// Remaining is set when a request failed only in part. It lists, in order, the items that
	// still need sending; the backend took the others.
	Remaining []otlpwire.Range
}
