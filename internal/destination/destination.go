// Package destination sends batches to a backend, and turns each reply into one Outcome.
package destination

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Destination is a backend. It makes one attempt per Send and never retries.
type Destination interface {
	component.Component
	// Compression says how Send wants a body compressed, and how it is best stored.
	// The two differ only when the destination must decode a batch anyway.
	Compression() (wire, stored otlpwire.Compression)
	// Send may be called concurrently. It returns soon after ctx ends, and never changes the request.
	Send(ctx context.Context, req Request) Outcome
}

// Request is one OTLP export request.
type Request struct {
	Signal otlpwire.Signal
	// Body is the request's protobuf, compressed with the destination's wire codec.
	Body []byte
	// Metadata is the lane's client metadata, by lower-case key. Absent keys are left out.
	Metadata map[string][]string
}

// Verdict is what a reply says about a request.
type Verdict uint8

// The verdicts.
const (
	// Delivered means that the backend took the request, except for Outcome.Rejected items.
	Delivered Verdict = iota
	// Unavailable blames the backend, the link or the settings, never the data: every reply that
	// OTLP calls retryable, and redirects, 401, 404 and their gRPC kin.
	Unavailable
	// TimedOut means that no reply came in time, perhaps because the request is big for the link.
	TimedOut
	// TooLarge is an explicit size error.
	TooLarge
	// Exhausted is RESOURCE_EXHAUSTED with no further word: either size or overload.
	Exhausted
	// Invalid blames the data: 400, INVALID_ARGUMENT, or a wrapped exporter's permanent error.
	Invalid
	// Failed is any other refusal, such as 500, INTERNAL or 403. Either side may be at fault.
	Failed
)

// Outcome is the result of one Send.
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
